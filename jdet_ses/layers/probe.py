"""Records where the sampling layers read, for the equivariance score."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from jdet_ses.ops.recorder import Recorder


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


_samplings = Recorder[Sampling]()
recording, record = _samplings.recording, _samplings.record


def window_offsets(size: int) -> np.ndarray:
    """(size², 2): each tap's (x, y) from the centre of a window, row by row."""
    return np.indices((size, size)).reshape(2, -1).T[:, ::-1] - size // 2
