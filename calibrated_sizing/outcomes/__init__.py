"""What became of each signal, and when that was known."""
