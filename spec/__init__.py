"""The mathematics: SymPy derivations that know nothing of the package."""
