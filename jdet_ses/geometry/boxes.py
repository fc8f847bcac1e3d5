"""Rotated boxes, and the one angle convention.

A box is (cx, cy, w, h, θ) in pixels and radians. y points down and the w edge lies along
(cos θ, sin θ), so a positive θ turns clockwise on screen. Boxes made from polygons have w ≥ h and
θ in [−π/4, 3π/4). A polygon is its four corners, (x1, y1, …, x4, y4).
"""

import numpy as np

_CORNER_SIGNS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])


def wrap_angle(angle: np.ndarray) -> np.ndarray:
    """The equivalent angle in [−π/4, 3π/4)."""
    return (angle + np.pi / 4) % np.pi - np.pi / 4


def boxes_to_polygons(boxes: np.ndarray) -> np.ndarray:
    """(N, 5) -> (N, 8) float64, clockwise on screen."""
    x, y, w, h, angle = np.asarray(boxes, np.float64).reshape(-1, 5).T[..., None]
    u, v = _CORNER_SIGNS[:, 0] * w / 2, _CORNER_SIGNS[:, 1] * h / 2
    cos, sin = np.cos(angle), np.sin(angle)
    return np.stack([x + u * cos - v * sin, y + u * sin + v * cos], axis=-1).reshape(-1, 8)


def enclosing_boxes(polygons: np.ndarray) -> np.ndarray:
    """(N, 8) -> (N, 5): the upright bounds, with θ = 0 and w along x."""
    corners = polygons.reshape(-1, 4, 2)
    low, high = corners.min(axis=1), corners.max(axis=1)
    return np.column_stack([(low + high) / 2, high - low, np.zeros(len(corners))])


def polygons_to_boxes(polygons: np.ndarray) -> np.ndarray:
    """(N, 8) -> (N, 5) float64, by S²ANet's edge rule, which is exact for rectangles."""
    p1, p2, p3, p4 = np.asarray(polygons, np.float64).reshape(-1, 4, 2).transpose(1, 0, 2)
    first, second = np.hypot(*(p2 - p1).T), np.hypot(*(p3 - p2).T)
    along = np.where((first > second)[:, None], p2 - p1, p4 - p1)
    angle = wrap_angle(np.arctan2(along[:, 1], along[:, 0]))
    sides = [np.maximum(first, second), np.minimum(first, second)]
    return np.column_stack([(p1 + p3) / 2, *sides, angle])
