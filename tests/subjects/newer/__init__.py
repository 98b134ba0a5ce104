"""Subjects for Lion, LAMB, Muon, Adafactor, NAdam, RAdam, Adamax and Adadelta.

They follow the published rules, apart from the oracle and its spec. Each names its `rule`. An
option that a subject does not offer keeps the default that it has in `base`.
"""
