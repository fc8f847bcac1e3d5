"""Building, training, storing, running and evaluating models."""
