"""Which labelled object each detection covers, by polygon IoU."""

from collections.abc import Iterator

import numpy as np

from jdet_ses.metrics.overlap import paired_iou

# How many (detection, object) pairs are looked at together. This bounds the memory.
PAIRS_AT_ONCE = 1 << 20
# Detections go left to right in strips of this many, each against only the objects that it spans.
_STRIP = 128


def match_objects(
    polygons: np.ndarray,
    images: np.ndarray,
    objects: np.ndarray,
    object_images: np.ndarray,
    threshold: float,
) -> tuple[np.ndarray, np.ndarray]:
    """For each detection, the object of highest IoU in its image, and that IoU.

    They are -1 and 0 unless the IoU is above `threshold`. The best object is the same at any
    higher threshold, so one call serves them all.

    polygons: (K, 8), on images (K,). objects: (M, 8), on object_images (M,). Images are
    integers. The first object wins a tie, and a polygon without area matches nothing.
    """
    matches, ious = np.full(len(polygons), -1), np.zeros(len(polygons))
    for rows, columns in _candidates(polygons, images, objects, object_images, threshold):
        iou = paired_iou(polygons[rows], objects[columns])
        ranked = np.lexsort((columns, -iou))
        ranked = ranked[iou[ranked] > threshold]
        matched, best = np.unique(rows[ranked], return_index=True)
        matches[matched], ious[matched] = columns[ranked[best]], iou[ranked[best]]
    return matches, ious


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
    # leaves close calls to the polygons.
    share = 0.999 * threshold / (1 + threshold)
    batch: list[np.ndarray] = []
    waiting = 0
    for image, on_image in _groups(images).items():
        if (present := objects_on.get(image)) is None:
            continue
        lefts, rights = theirs[0, present], theirs[2, present]
        in_order = on_image[np.argsort(ours[0, on_image])]
        step = max(1, min(_STRIP, PAIRS_AT_ONCE // len(present)))
        for start in range(0, len(in_order), step):
            rows = in_order[start : start + step]
            left, right = np.fmin.reduce(ours[0, rows]), np.fmax.reduce(ours[2, rows])
            columns = present[(lefts < right) & (rights > left)]
            a, b = ours[:, rows, None], theirs[:, None, columns]
            with np.errstate(invalid="ignore", over="ignore"):
                sides = np.minimum(a[2:4], b[2:4]) - np.maximum(a[:2], b[:2])
                i, j = np.nonzero(sides[0].clip(min=0) * sides[1] > share * (a[4] + b[4]))
            batch.append(np.stack([rows[i], columns[j]]))
            # A pair of polygons weighs far more than a pair of bounding boxes.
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
