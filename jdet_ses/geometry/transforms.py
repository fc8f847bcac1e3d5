"""The linear transformations under which equivariance is measured.

Each is a 2×2 matrix that acts on (x, y), with y down, about the middle of a square image.
"""

import math

import cv2
import numpy as np

TRANSFORMATIONS = ("rotation", "reflection", "skew", "scale")

_MOST_SKEW = 30  # degrees
_MOST_SCALE = 1.5

RANGES = (
    "turns by any angle, horizontal or vertical flips, "
    f"skews of up to {_MOST_SKEW}° and scales from 1/{_MOST_SCALE} to {_MOST_SCALE}"
)


def rotation(degrees: float) -> np.ndarray:
    """Clockwise on screen, as a box's θ is."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.array([[cos, -sin], [sin, cos]])


def random_transformations(rng: np.random.Generator) -> dict[str, np.ndarray]:
    """One matrix for each of `TRANSFORMATIONS`."""
    turn = rotation(rng.uniform(0, 360))
    flip = np.diag(rng.permutation([-1.0, 1.0]))
    slope = math.tan(math.radians(rng.uniform(-_MOST_SKEW, _MOST_SKEW)))
    skew = np.eye(2) + slope * np.eye(2, k=int(rng.choice([-1, 1])))
    scale = np.eye(2) * _MOST_SCALE ** rng.uniform(-1, 1)
    return dict(zip(TRANSFORMATIONS, (turn, flip, skew, scale), strict=True))


def transform_points(points: np.ndarray, matrix: np.ndarray, size: int) -> np.ndarray:
    """Move (..., 2) points of an image of this size, in which pixel 0 spans [0, 1]."""
    return (points - size / 2) @ matrix.T + size / 2


def transform_image(image: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Resample a square image on its own canvas. What it leaves uncovered is black."""
    size = len(image)
    # OpenCV puts pixel centres on whole numbers.
    shift = transform_points(np.full(2, 0.5), matrix, size) - 0.5
    affine = np.column_stack([matrix, shift])
    return cv2.warpAffine(image, affine, (size, size), flags=cv2.INTER_LINEAR)
