"""Scores: mean average precision for detectors, and top-k accuracy for classifiers."""
