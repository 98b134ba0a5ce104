"""Shows that the theorems notice a change to the code that they are about."""
