"""Ways to run shipped code on symbols, and to decide a claim about what comes out."""
