"""Detections drawn on their image."""

import cv2
import numpy as np

from jdet_ses.reports.colours import TRUTH_COLOUR, Colour, class_colour
from jdet_ses.structures import Annotations, Detections

LONGEST_SIDE = 1600

# OpenCV draws at fractions of a pixel from integers with this many fraction bits.
_SHIFT = 4
# Corners further out than this would overflow those integers.
_REACH = 1e6


def draw_detections(
    image_rgb: np.ndarray,
    found: Detections,
    truth: Annotations | None = None,
    min_score: float = 0.3,
    max_side: int = LONGEST_SIDE,
) -> np.ndarray:
    """A copy of the (H, W, 3) uint8 image, shrunk to fit `max_side`, with outlines.

    Detections that score at least `min_score` take their class's colour. Labelled objects are
    thin and white, and lie on top so that a good detection does not hide them.
    """
    size = np.array(image_rgb.shape[1::-1])
    shrunk = np.maximum(1, np.round(size * min(1, max_side / size.max()))).astype(int)
    picture = cv2.resize(image_rgb, shrunk.tolist(), interpolation=cv2.INTER_AREA)
    scale = np.tile(shrunk / size, 4)
    for index in np.argsort(found.scores):
        if found.scores[index] >= min_score:
            colour = class_colour(int(found.labels[index]))
            draw_outlines(picture, found.polygons[[index]] * scale, colour, thickness=2)
    if truth is not None:
        traced = picture.copy()
        draw_outlines(traced, truth.polygons * scale, TRUTH_COLOUR, thickness=1)
        picture = cv2.addWeighted(traced, 0.6, picture, 0.4, 0)
    return picture


def draw_outlines(
    picture: np.ndarray, polygons: np.ndarray, colour: Colour, thickness: int
) -> None:
    """(N, 8) polygons, in place."""
    drawable = polygons[(np.abs(polygons) < _REACH).all(axis=1)]
    corners = np.round(drawable.reshape(-1, 4, 2) * (1 << _SHIFT)).astype(np.int32)
    cv2.polylines(picture, list(corners), True, colour, thickness, cv2.LINE_AA, _SHIFT)
