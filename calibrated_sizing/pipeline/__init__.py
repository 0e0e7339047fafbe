"""A run's settings, the stateful step from bars to weights, its trace and its saved state."""
