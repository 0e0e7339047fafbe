"""From signals' sizes to target weights: shared positions, correlation, the joint solve and the limits."""
