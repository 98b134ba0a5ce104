"""Takes a subject through a case, and records what it does."""
