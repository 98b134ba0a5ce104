from mine import MySGD

import steplaw

test_sgd = steplaw.conformance_tests("sgd", MySGD)
