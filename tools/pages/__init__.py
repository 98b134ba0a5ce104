"""Keeps the pages in spec/ true to the code. `python -m tools.pages` brings them up to date."""
