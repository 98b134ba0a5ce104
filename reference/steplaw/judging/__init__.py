"""Decides whether what a subject did is allowed, and how much that shows."""
