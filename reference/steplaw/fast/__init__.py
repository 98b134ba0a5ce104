"""The optimizers of `steplaw.optim`, written again in vectorized NumPy, with the same bits."""
