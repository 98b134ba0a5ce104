"""The result of a check, as data and as text."""
