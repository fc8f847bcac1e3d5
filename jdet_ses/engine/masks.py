"""Reads a backbone's sampling masks before and after transformations."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from jdet_ses.backbones.backbone import Backbone
from jdet_ses.data.trials import Trial
from jdet_ses.errors import CheckpointError
from jdet_ses.geometry.transforms import transform_image, transform_points
from jdet_ses.layers import probe
from jdet_ses.metrics.equivariance import Comparison, Masks, View
from jdet_ses.runtime import jt

_PIXELS_AT_ONCE = 1024 * 1024


def sampling_strides(backbone: Backbone) -> list[int]:
    """The strides of the maps that its SES, SA or deformable layers produce."""
    blank = np.zeros((1, 64, 64, 3), np.uint8)
    return sorted(_samplings_by_stride(backbone, blank))


def compare_masks(
    backbone: Backbone, trials: Iterable[Trial], read: Callable[[int], np.ndarray]
) -> Iterator[list[Comparison]]:
    """Every move's comparison, in batches of one stride.

    `read` gives a trial's image, a square whose side is a multiple of every stride.
    """
    waiting: dict[int, list[tuple[Trial, np.ndarray]]] = defaultdict(list)
    for trial in trials:
        image, batch = read(trial.index), waiting[trial.stride]
        batch.append((trial, image))
        if len(batch) * (1 + len(trial.moves)) * len(image) ** 2 >= _PIXELS_AT_ONCE:
            yield _compare(backbone, waiting.pop(trial.stride), trial.stride)
    for stride, batch in waiting.items():
        yield _compare(backbone, batch, stride)


def _compare(
    backbone: Backbone, batch: Sequence[tuple[Trial, np.ndarray]], stride: int
) -> list[Comparison]:
    images: list[np.ndarray] = []
    pairs = []
    for trial, image in batch:
        original = len(images)
        images.append(image)
        for name, move in trial.moves.items():
            pairs.append((name, move, original, len(images)))
            images.append(transform_image(image, move.matrix))
    size, first = len(images[0]), backbone.first_centre(stride)

    # Jittor is lazy, so the deeper layers, dropped here unread, are never computed.
    samplings = _samplings_by_stride(backbone, np.stack(images))[stride]
    layers = [(*sampling.read(), stride // sampling.stride) for sampling in samplings]

    def view(index: int, cell: np.ndarray) -> View:
        at = index, cell[1], cell[0]
        masks = [_checked(offsets[at], weights[at], side) for offsets, weights, side in layers]
        return View(images[index], first + stride * cell, masks)

    comparisons = []
    for name, move, original, transformed in pairs:
        before = view(original, move.cell)
        moved = transform_points(before.centre, move.matrix, size)
        nearest = np.rint((moved - first) / stride).astype(int).clip(0, size // stride - 1)
        after = view(transformed, nearest)
        comparisons.append(Comparison(name, move.matrix, stride, before, after))
    return comparisons


def _samplings_by_stride(backbone: Backbone, images: np.ndarray) -> dict[int, list[probe.Sampling]]:
    with jt.no_grad(), probe.recording() as records:
        backbone(images)
    by_stride = defaultdict(list)
    for sampling in records:
        by_stride[images.shape[1] // sampling.map_size[0] * sampling.stride].append(sampling)
    return by_stride


def _checked(offsets: np.ndarray, weights: np.ndarray, cell_size: int) -> Masks:
    """Copies, so that the whole maps can be freed."""
    if not (np.isfinite(offsets).all() and np.isfinite(weights).all()):
        raise CheckpointError(
            "The checkpoint's sampling masks are not finite, so its training diverged. "
            "Train it again with a lower learning rate."
        )
    return Masks(offsets.astype(np.float64), weights.astype(np.float64), cell_size)
