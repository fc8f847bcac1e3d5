"""Which labelled object each detection covers, by polygon IoU from GEOS."""

from collections.abc import Iterator

import numpy as np
import shapely

# How many (detection, object) pairs are looked at together. This bounds the memory.
PAIRS_AT_ONCE = 1 << 20


def match_objects(
    polygons: np.ndarray,
    images: np.ndarray,
    objects: np.ndarray,
    object_images: np.ndarray,
    threshold: float,
) -> np.ndarray:
    """For each detection, the object of highest IoU in its image, if above `threshold`, or -1.

    polygons: (K, 8), on images (K,). objects: (M, 8), on object_images (M,). Images are
    integers. The first object wins a tie, and a polygon without area matches nothing.
    """
    matches = np.full(len(polygons), -1)
    object_shapes = _shapes(objects)
    for rows, columns in _candidates(polygons, images, objects, object_images, threshold):
        used, row_of = np.unique(rows, return_inverse=True)
        iou = _iou(_shapes(polygons[used])[row_of], object_shapes[columns], threshold)
        ranked = np.lexsort((columns, -iou))
        ranked = ranked[iou[ranked] > threshold]
        matched, best = np.unique(rows[ranked], return_index=True)
        matches[matched] = columns[ranked[best]]
    return matches


def _candidates(
    polygons: np.ndarray,
    images: np.ndarray,
    objects: np.ndarray,
    object_images: np.ndarray,
    threshold: float,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches of index pairs whose bounding boxes overlap enough to pass the threshold.

    All of a detection's pairs come in one batch.
    """
    ours, theirs = _extents(polygons), _extents(objects)
    objects_on = _groups(object_images)
    # IoU > t means that the overlap exceeds t / (1 + t) of the two areas' sum. The margin
    # leaves close calls to GEOS.
    share = 0.999 * threshold / (1 + threshold)
    batch: list[np.ndarray] = []
    waiting = 0
    for image, on_image in _groups(images).items():
        if (columns := objects_on.get(image)) is None:
            continue
        step = max(1, PAIRS_AT_ONCE // len(columns))
        for start in range(0, len(on_image), step):
            rows = on_image[start : start + step]
            a, b = ours[:, rows, None], theirs[:, None, columns]
            with np.errstate(invalid="ignore", over="ignore"):
                sides = np.minimum(a[2:4], b[2:4]) - np.maximum(a[:2], b[:2])
                i, j = np.nonzero(sides[0].clip(min=0) * sides[1] > share * (a[4] + b[4]))
            batch.append(np.stack([rows[i], columns[j]]))
            # A pair of GEOS shapes weighs far more than a pair of bounding boxes.
            if (waiting := waiting + 16 * len(i)) >= PAIRS_AT_ONCE:
                yield tuple(np.hstack(batch))
                batch, waiting = [], 0
    if batch:
        yield tuple(np.hstack(batch))


def _groups(keys: np.ndarray) -> dict[int, np.ndarray]:
    """The indices at which each key stands."""
    order = np.argsort(keys, kind="stable")
    values, starts = np.unique(keys[order], return_index=True)
    return dict(zip(values.tolist(), np.split(order, starts)[1:], strict=True))


def _extents(polygons: np.ndarray) -> np.ndarray:
    """(5, N): left, top, right, bottom and area, which is too low if the edges cross."""
    x, y = np.ascontiguousarray(polygons.reshape(-1, 4, 2).T)
    with np.errstate(invalid="ignore", over="ignore"):
        area = np.abs((x[2] - x[0]) * (y[3] - y[1]) - (x[3] - x[1]) * (y[2] - y[0])) / 2
    return np.stack([x.min(0), y.min(0), x.max(0), y.max(0), area])


def _shapes(polygons: np.ndarray) -> np.ndarray:
    """Valid GEOS shapes. Crossed edges give the two triangles; no area gives an empty shape."""
    finite = np.isfinite(polygons).all(axis=1, keepdims=True)
    shapes = shapely.polygons(np.where(finite, polygons, 0).reshape(-1, 4, 2))
    invalid = ~shapely.is_valid(shapes)
    shapes[invalid] = shapely.buffer(shapely.make_valid(shapes[invalid]), 0)
    return shapes


def _iou(a: np.ndarray, b: np.ndarray, threshold: float) -> np.ndarray:
    """Pair by pair; 0 where the areas alone keep a pair from passing the threshold."""
    area_a, area_b = shapely.area(a), shapely.area(b)
    alike = np.minimum(area_a, area_b) > threshold * np.maximum(area_a, area_b)
    overlap = shapely.area(shapely.intersection(a[alike], b[alike]))
    iou = np.zeros(len(a))
    iou[alike] = overlap / (area_a[alike] + area_b[alike] - overlap)
    return iou
