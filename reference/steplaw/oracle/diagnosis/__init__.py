"""Finds the smallest case of each failure, and the explanation that fits the evidence."""
