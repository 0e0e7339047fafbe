"""What it means to execute target weights, whichever engine does it."""
