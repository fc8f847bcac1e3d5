"""Painting made-up aerial pictures: ground, clutter and four kinds of object."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

# An outline in an object's own frame, where its box spans -1 to 1 on both axes, and its colour.
Part = tuple[Sequence[tuple[float, float]], np.ndarray]

_SUBPIXEL_BITS = 4
_GROUNDS = [(88, 104, 70), (126, 112, 88), (84, 86, 90), (52, 76, 96), (112, 116, 96)]


@dataclass(frozen=True)
class Kind:
    """A class of object: its range of lengths in pixels, of width over length, and its look."""

    lengths: tuple[float, float]
    aspects: tuple[float, float]
    parts: Callable[[np.random.Generator], list[Part]]


def _colour(rng: np.random.Generator, *choices: tuple[int, int, int]) -> np.ndarray:
    chosen = np.array(choices[rng.integers(len(choices))])
    return (chosen * rng.uniform(0.88, 1.08) + rng.uniform(-10, 10, 3)).clip(0, 255)


def _rectangle(back: float, front: float, half_width: float) -> list[tuple[float, float]]:
    return _mirrored((back, half_width), (front, half_width))


def _mirrored(*side: tuple[float, float]) -> list[tuple[float, float]]:
    return [*side, *((along, -across) for along, across in reversed(side))]


def _plane(rng: np.random.Generator) -> list[Part]:
    body = _colour(rng, (235, 235, 238), (205, 212, 222))
    return [
        (_mirrored((0.45, 0.1), (-0.1, 1), (-0.32, 1), (-0.1, 0.1)), body * 0.92),
        (_mirrored((-0.6, 0.05), (-0.85, 0.45), (-1, 0.45), (-0.92, 0.05)), body * 0.92),
        (_mirrored((1, 0.03), (0.78, 0.15), (-0.55, 0.15), (-1, 0.04)), body),
    ]


def _ship(rng: np.random.Generator) -> list[Part]:
    hull = np.array(_mirrored((1, 0), (0.72, 0.65), (0.3, 1), (-0.85, 1), (-1, 0.7)))
    return [
        (hull.tolist(), _colour(rng, (215, 215, 210), (190, 200, 210))),
        ((hull * (0.88, 0.7)).tolist(), _colour(rng, (165, 60, 48), (120, 62, 48), (40, 42, 54))),
        (_rectangle(-0.7, -0.35, 0.55), _colour(rng, (240, 240, 240))),
    ]


def _large_vehicle(rng: np.random.Generator) -> list[Part]:
    return [
        (_rectangle(-1, 0.9, 0.8), _colour(rng, (25, 25, 28))),
        (_rectangle(-1, 0.48, 1), _colour(rng, (230, 195, 60), (230, 140, 50), (228, 222, 190))),
        (_rectangle(0.66, 1, 0.9), _colour(rng, (210, 50, 45), (60, 110, 210), (235, 235, 235))),
    ]


def _tennis_court(rng: np.random.Generator) -> list[Part]:
    surface = _colour(rng, (50, 145, 90), (55, 105, 185), (45, 140, 145))
    lines = _colour(rng, (232, 236, 232))
    return [
        (_rectangle(-1, 1, 1), lines),
        (_rectangle(-0.92, 0.92, 0.84), surface),
        (_rectangle(-0.5, 0.5, 0.01), lines),
        *((_rectangle(along, along, 0.9), lines) for along in (-0.5, 0, 0.5)),
    ]


KINDS = {
    "plane": Kind((32, 56), (0.75, 0.88), _plane),
    "ship": Kind((34, 60), (0.34, 0.44), _ship),
    "large-vehicle": Kind((28, 48), (0.36, 0.46), _large_vehicle),
    "tennis-court": Kind((36, 58), (0.48, 0.58), _tennis_court),
}


def paint_ground(size: int, rng: np.random.Generator) -> np.ndarray:
    """A square of patchy ground with roads, trees and roofs, none of which is labelled."""

    def noise(cell: int) -> np.ndarray:
        coarse = rng.standard_normal((size // cell + 2,) * 2, np.float32)
        return cv2.resize(coarse, (size, size), interpolation=cv2.INTER_CUBIC)[..., None]

    first, second = _colour(rng, *_GROUNDS), _colour(rng, *_GROUNDS)
    blend = (0.5 + noise(96)).clip(0, 1)
    ground = first * blend + second * (1 - blend) + 5 * noise(16) + 4 * noise(3)
    image = ground.clip(0, 255).astype(np.uint8)

    def scatter(per_256_square: float) -> np.ndarray:
        return rng.uniform(0, size, (rng.poisson(per_256_square * (size / 256) ** 2), 2))

    for centre in scatter(1):
        road = np.array([*centre, 3 * size, rng.uniform(6, 12), rng.uniform(0, np.pi)])
        _fill(image, road, _rectangle(-1, 1, 1), _colour(rng, (118, 118, 120)))
    for centre in scatter(3):
        roof = np.array([*centre, *rng.uniform(9, 18, 2), rng.uniform(0, np.pi)])
        colour = _colour(rng, (150, 110, 95), (150, 150, 150))
        _fill(image, roof, _rectangle(-1, 1, 1), colour)
        _fill(image, roof, _rectangle(0, 1, 1), colour * 0.8)
    for x, y in scatter(10).astype(int).tolist():
        crown = _colour(rng, (44, 72, 42)).tolist()
        cv2.circle(image, (x, y), int(rng.integers(3, 8)), crown, cv2.FILLED, cv2.LINE_AA)
    return image


def paint_object(image: np.ndarray, kind: Kind, box: np.ndarray, rng: np.random.Generator) -> None:
    """Paint an object so that it fills `box`, which is (cx, cy, w, h, θ)."""
    for outline, colour in kind.parts(rng):
        _fill(image, box, outline, colour)


def _fill(
    image: np.ndarray, box: np.ndarray, outline: Sequence[tuple[float, float]], colour: np.ndarray
) -> None:
    cos, sin = np.cos(box[4]), np.sin(box[4])
    # Antialiased edges spread about half a pixel outwards, and OpenCV's pixel centres are whole.
    half_sides = (box[2:4] - 1) / 2
    points = np.array(outline) * half_sides @ np.array([[cos, sin], [-sin, cos]]) + box[:2] - 0.5
    fixed_point = (points * 2**_SUBPIXEL_BITS).round().astype(np.int32)
    cv2.fillPoly(image, [fixed_point], colour.tolist(), cv2.LINE_AA, _SUBPIXEL_BITS)
