"""Keeps the pages in spec/ true to the code. `python -m tests.pages` brings them up to date."""
