"""From logits to target weights."""
