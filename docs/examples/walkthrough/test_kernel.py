from kernel import adamw

import steplaw

CONTRACT = {"compute": "float32", "state": "bfloat16", "update": "nearest"}

test_adamw = steplaw.conformance_tests(
    "adamw", adamw, dtype="bfloat16", precision=CONTRACT, quick=True
)
