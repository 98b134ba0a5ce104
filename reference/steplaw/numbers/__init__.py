"""Float formats, a correctly rounded soft-float, and the arithmetics that rules run on."""
