"""Mending the objects that tiles' edges cut, so that each is reported once and whole."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import shapely

# A detection may be cut if it comes this near an edge: some pixels, and a share of its own size.
_EDGE_PIXELS, _EDGE_SHARE = 4, 0.05
_COVERED = 0.5  # of a part's area, by a whole object of its class
_AGREEING = 0.5  # IoU, within the ground that both tiles see
_PART = 0.7  # of the whole's area; a larger detection of another class is a second opinion


@dataclass(frozen=True)
class Sightings:
    """Detections from tiles, in the scene's pixels.

    frames: (K, 4) the left, top, right and bottom of each one's tile; infinite where the scene
    ends, since no other tile sees more there. scales: (K,) those tiles' scales.
    """

    polygons: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    frames: np.ndarray
    scales: np.ndarray

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    @property
    def bounds(self) -> np.ndarray:
        corners = self.polygons.reshape(-1, 4, 2)
        return np.hstack([corners.min(axis=1), corners.max(axis=1)])


def mend(found: Sightings) -> Sightings:
    """Drop the parts of objects that another tile saw whole, and join the parts of the others.

    An object keeps the best score of the sightings that agree with it.
    """
    found = found[np.isfinite(found.polygons).all(axis=1)]  # a copy, changed below
    shapes = shapely.convex_hull(shapely.polygons(found.polygons.reshape(-1, 4, 2)))
    areas, bounds = shapely.area(shapes), found.bounds
    room = ((bounds - found.frames) * (1, 1, -1, -1)).min(axis=1)
    cut = room < _EDGE_PIXELS / found.scales + _EDGE_SHARE * np.sqrt(areas)

    part, other = shapely.STRtree(shapes).query(shapes[cut], "intersects")
    part = np.flatnonzero(cut)[part]
    apart = (found.frames[part] != found.frames[other]).any(axis=1)
    part, other = part[apart], other[apart]
    common = shapely.area(shapely.intersection(shapes[part], shapes[other]))
    frames = np.stack([found.frames[part], found.frames[other]])
    both_see = np.hstack([frames[..., :2].max(axis=0), frames[..., 2:].min(axis=0)])
    seen = sum(_area_within(shapes[rows], bounds[rows], both_see) for rows in (part, other))
    agree = common > _AGREEING * np.maximum(seen - common, common)
    alike = found.labels[part] == found.labels[other]

    covered = alike & (common > _COVERED * areas[part])
    mistaken = agree & (areas[part] < _PART * areas[other])
    replaced = ~cut[other] & (covered | mistaken)
    heirs = replaced & alike & agree
    np.maximum.at(found.scores, other[heirs], found.scores[part[heirs]])
    kept = np.ones(len(found), bool)
    kept[part[replaced]] = False

    linked = kept[part] & kept[other] & cut[other] & alike & agree
    for rows in _groups(part[linked], other[linked]):
        corners = shapely.multipoints(found.polygons[rows].reshape(-1, 2))
        first, frames = rows[0], found.frames[rows]
        found.polygons[first] = _clockwise_corners(shapely.oriented_envelope(corners))
        found.scores[first] = found.scores[rows].max()
        found.frames[first] = (*frames[:, :2].min(axis=0), *frames[:, 2:].max(axis=0))
        kept[rows[1:]] = False
    return found[kept]


def _area_within(shapes: np.ndarray, bounds: np.ndarray, frames: np.ndarray) -> np.ndarray:
    low = np.maximum(bounds[:, :2], frames[:, :2])
    high = np.maximum(np.minimum(bounds[:, 2:], frames[:, 2:]), low)
    areas, met = np.zeros(len(shapes)), (high > low).all(axis=1)
    windows = shapely.box(*low[met].T, *high[met].T)
    areas[met] = shapely.area(shapely.intersection(shapes[met], windows))
    return areas


def _groups(first: np.ndarray, second: np.ndarray) -> list[np.ndarray]:
    """The sets of rows that these pairs, each given both ways round, connect."""
    rows, ends = np.unique(np.concatenate([first, second]), return_inverse=True)
    roots, before = np.arange(len(rows)), None
    while not np.array_equal(roots, before):
        before = roots.copy()
        np.minimum.at(roots, ends[: len(first)], before[ends[len(first) :]])
        roots = roots[roots]
    order = np.argsort(roots, kind="stable")
    return np.split(rows[order], np.flatnonzero(np.diff(roots[order])) + 1) if len(rows) else []


def _clockwise_corners(rectangle: shapely.Polygon) -> np.ndarray:
    """Clockwise on screen, where y points down, like a model's own."""
    corners = shapely.get_coordinates(rectangle)[:4]
    return (corners if rectangle.exterior.is_ccw else corners[::-1]).ravel()
