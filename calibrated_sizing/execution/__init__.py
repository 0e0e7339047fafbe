"""From target weights to fills: instruments, the cost model, orders and the fast engine."""
