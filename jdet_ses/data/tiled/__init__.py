"""Scenes cut into tiles, for training and for prediction."""
