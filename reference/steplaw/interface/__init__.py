"""What `optim` and `fast` have in common: options, refusals, groups, state, save and load.

No update is computed here. That is left to two subclasses that share no arithmetic.
"""
