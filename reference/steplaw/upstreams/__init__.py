"""Four upstreams in their own shapes, with their own errors (docs/upstream-models.md).

The arithmetic is that of `steplaw.optim` or, with `backend="fast"`, of `steplaw.fast`.
"""
