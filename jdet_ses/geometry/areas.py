"""The areas of quadrilaterals."""

import numpy as np


def signed_areas(quads: np.ndarray) -> np.ndarray:
    """(N, 4, 2) -> (N,), positive for corners that run clockwise where y points down."""
    first, second = quads[:, 2] - quads[:, 0], quads[:, 3] - quads[:, 1]
    return (first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0]) / 2


def wound_positively(quads: np.ndarray) -> np.ndarray:
    """(N, 4, 2), clockwise on a screen and anticlockwise on a map."""
    return np.where((signed_areas(quads) < 0)[:, None, None], quads[:, ::-1], quads)
