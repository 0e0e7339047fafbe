"""Running a grid of settings, and judging its winner."""
