"""Records where the sampling layers read, for the equivariance score."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Sampling:
    """One call of an SES, SA or deformable layer.

    Position (row, col) is centred on cell (row, col) × `stride` of a map of `map_size`.
    `read` computes offsets (N, H′, W′, G, P, 2) and weights (N, H′, W′, G, P): for each of a
    position's G masks, P (x, y) offsets in cells from that centre, with weights that sum to 1.
    """

    map_size: tuple[int, int]
    stride: int
    read: Callable[[], tuple[np.ndarray, np.ndarray]]


_recordings: list[list[Sampling]] = []


@contextmanager
def recording() -> Iterator[list[Sampling]]:
    """Collect the samplings of the layers that run in the block, in order."""
    _recordings.append([])
    try:
        yield _recordings[-1]
    finally:
        _recordings.pop()


def record(sampling: Sampling) -> None:
    for samplings in _recordings:
        samplings.append(sampling)


def window_offsets(size: int) -> np.ndarray:
    """(size², 2): each tap's (x, y) from the centre of a window, row by row."""
    return np.indices((size, size)).reshape(2, -1).T[:, ::-1] - size // 2
