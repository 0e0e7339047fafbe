"""Scores of probabilities and of equity curves, paired statistics, and the audit."""
