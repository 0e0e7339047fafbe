"""Scores of probabilities and of equity curves, on arrays."""
