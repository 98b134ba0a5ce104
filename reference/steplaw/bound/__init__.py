"""What every legal evaluation of one step may give, and whether a value is among that."""
