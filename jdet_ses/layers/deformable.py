"""Modulated deformable convolution (DCNv2; Zhu et al., 2019)."""

from functools import partial

import numpy as np

from jdet_ses.layers import probe
from jdet_ses.layers.conv import Conv
from jdet_ses.ops.elementwise import cast, fork
from jdet_ses.ops.sampling import sample_deformably
from jdet_ses.runtime import jt

_CORNERS = np.array([[0, 0], [1, 0], [0, 1], [1, 1]])


class DeformableTaps(Conv):
    """Predicts where a 3×3 conv's taps read and how strongly, and reads them.

    Maps (N, H, W, C) to the (N, H′, W′, 9C) columns that the conv's weights multiply. At first the
    taps lie on the regular grid, at half strength.
    """

    def __init__(self, channels: int, stride: int) -> None:
        super().__init__(channels, 27, 3, stride, init=0.0)

    def columns(self, x: jt.Var) -> jt.Var:
        for_moves, for_taps = fork(x)
        moves = cast(self(for_moves), "float32")
        probe.record(probe.Sampling((x.shape[1], x.shape[2]), self.stride, partial(_cells, moves)))
        return sample_deformably(for_taps, moves, self.stride)


def _cells(moves: jt.Var) -> tuple[np.ndarray, np.ndarray]:
    """Each tap as four cells with bilinear weights."""
    points = moves.numpy().reshape(*moves.shape[:3], 9, 3)[..., :2] + probe.window_offsets(3)
    cells = np.floor(points)[..., None, :] + _CORNERS
    return cells, (1 - np.abs(cells - points[..., None, :])).prod(axis=-1)
