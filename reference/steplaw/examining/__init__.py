"""Runs a plan on a subject, from its first case to its report."""
