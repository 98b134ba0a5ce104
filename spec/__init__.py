"""The mathematics: SymPy derivations that know nothing of the package.

Each rule is a function `(start, gradients, **options)` that returns one `Point` for each step.
Options have their upstream's names. Any number may be an int, a float (taken exactly), a
`Fraction` or a SymPy expression. An option that is a list has one value for each step.

No state is carried: what a rule remembers is a sum or a maximum over its whole history.
"""
