"""Polygon IoU for scoring, without Jittor: NumPy for the plain pairs, and GEOS for the rest."""

import numpy as np
import shapely

# Rounding error must decide neither a tie nor an IoU that lies exactly on a threshold.
_DECIMALS = 10
# An edge nearly lies on another's line if its ends span less than this share of the areas with it.
_COLLINEAR = 1e-3


def paired_iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(N, 8), (N, 8) -> (N,), in either winding, to ten decimals.

    Crossed edges cover their two triangles. A polygon without area, or not finite, has IoU 0.
    """
    with np.errstate(all="ignore"):
        iou = _convex_iou(a, b)
    hard = ~np.isfinite(iou)
    iou[hard] = _geos_iou(a[hard], b[hard])
    return iou.round(_DECIMALS)


def _convex_iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """NaN unless both are convex and no two edges are nearly collinear. Far faster than GEOS.

    The overlap's outline is the part of each outline that lies inside the other polygon, so its
    area is the shoelace sum over those parts, in any order.
    """
    origin = np.tile(a[:, :2], 4)
    (ours, our_area), (theirs, their_area) = _convex(a - origin), _convex(b - origin)
    areas = our_area + their_area
    overlap = _shoelace_inside(ours, theirs, areas) + _shoelace_inside(theirs, ours, areas)
    return overlap / (areas - overlap)


def _convex(polygons: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Corners (2, 4, N), wound to a positive area, and that area: NaN unless strictly convex."""
    corners = np.ascontiguousarray(polygons.reshape(-1, 4, 2).T)
    edges = np.roll(corners, -1, axis=1) - corners
    turns = _cross(edges, np.roll(edges, -1, axis=1))
    area = (turns[0] + turns[2]) / 2
    convex = (turns * area > 0).all(axis=0)
    return np.where(area < 0, corners[:, ::-1], corners), np.where(convex, np.abs(area), np.nan)


def _shoelace_inside(corners: np.ndarray, window: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """The shoelace sum over the part of each edge that lies in the window."""
    enters, leaves = np.zeros(corners.shape[1:]), np.ones(corners.shape[1:])
    for side in range(4):
        tail, head = window[:, side, None], window[:, (side + 1) % 4, None]
        start = _cross(head - tail, corners - tail)
        end = np.roll(start, -1, axis=0)
        span = np.abs(start) + np.abs(end)
        # Both polygons could claim a shared edge, or neither.
        span[span < _COLLINEAR * areas] = np.nan
        enters = np.maximum(enters, -np.minimum(start, 0) / span)
        leaves = np.minimum(leaves, 1 + np.minimum(end, 0) / span)
    inside = np.maximum(leaves - enters, 0)
    return (inside * _cross(corners, np.roll(corners, -1, axis=1))).sum(axis=0) / 2


def _cross(u: np.ndarray, v: np.ndarray) -> np.ndarray:
    return u[0] * v[1] - u[1] * v[0]


def _geos_iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    ours, theirs = _shapes(a), _shapes(b)
    overlap = shapely.area(shapely.intersection(ours, theirs))
    union = shapely.area(ours) + shapely.area(theirs) - overlap
    return np.divide(overlap, union, out=np.zeros(len(a)), where=union > 0)


def _shapes(polygons: np.ndarray) -> np.ndarray:
    """Valid GEOS shapes. Crossed edges give the two triangles; no area gives an empty shape."""
    finite = np.isfinite(polygons).all(axis=1, keepdims=True)
    shapes = shapely.polygons(np.where(finite, polygons, 0).reshape(-1, 4, 2))
    invalid = ~shapely.is_valid(shapes)
    shapes[invalid] = shapely.buffer(shapely.make_valid(shapes[invalid]), 0)
    return shapes
