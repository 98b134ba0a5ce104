"""The mathematics: SymPy derivations that know nothing of the package.

Each rule is a function `(start, gradients, **options)` that returns one `Point` for each step.
Options have their upstream's names. Any number may be an int, a float (taken exactly), a
`Fraction` or a SymPy expression, and `lr` may be a list with one rate for each step.

No state is carried: every point is computed from the whole history of gradients.
"""
