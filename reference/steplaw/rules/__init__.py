"""Each update rule, once: pure, typed, and generic over the number type.

A rule's `step` takes one cell `p` of a parameter, its gradient `g`, its `state` under the names
in the spec, and the number `t` of this parameter's step, counted from 1.
"""
