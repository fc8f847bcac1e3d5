"""The classifier and the detectors. Each offers `loss(batch)` and `predict(images)`."""
