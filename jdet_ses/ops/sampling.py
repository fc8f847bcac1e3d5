"""How AlignConv, DCNv2, RoIAlign and the RPN read maps: each finds its taps, then gathers.

Cell centres are at whole coordinates, and a map is zero outside. See `kernels/taps.h`.
"""

from collections.abc import Sequence

import numpy as np

from jdet_ses.ops.checks import require_shape
from jdet_ses.ops.elementwise import join
from jdet_ses.ops.gather import gather
from jdet_ses.runtime import jt
from jdet_ses.runtime.arrays import to_var
from jdet_ses.runtime.kernel import Output, launch, like

_HEADER = "taps.h"


def sample_on_boxes(features: jt.Var, boxes: jt.Var, stride: int) -> jt.Var:
    """Read (N, H, W, C) features on a 3×3 grid over each of (N, H, W, 5) boxes, in pixels.

    Returns (N, H, W, 9C). The boxes get no gradient.
    """
    require_shape("boxes", boxes, *features.shape[:3], 5)
    taps = launch(_HEADER, "box_taps", [boxes], _grid_taps(boxes), stride)
    return gather(_as_table(features), *taps).reshape(*boxes.shape[:3], -1)


def sample_deformably(features: jt.Var, moves: jt.Var, stride: int) -> jt.Var:
    """Read (N, H, W, C) features at the moved taps of a 3×3 conv, giving (N, H′, W′, 9C).

    moves: (N, H′, W′, 27) float32, each tap's x and y offsets and the logit of its modulation.
    """
    images, height, width, _ = features.shape
    require_shape("moves", moves, images, -(-height // stride), -(-width // stride), 27)
    taps = _DeformableTaps()
    weights = taps(moves, (height, width, stride))
    return gather(_as_table(features), taps.cells, weights).reshape(*moves.shape[:3], -1)


def level_table(maps: Sequence[jt.Var], strides: Sequence[int]) -> tuple[jt.Var, jt.Var]:
    """A pyramid as one (N, cells, C) table, and the layout that says where each level lies."""
    heights, widths = np.array([tuple(level.shape)[1:3] for level in maps]).T
    firsts = np.cumsum(heights * widths) - heights * widths
    layout = np.column_stack([firsts, heights, widths, strides]).astype(np.int32)
    return join([_as_table(level) for level in maps]), to_var(layout)


def roi_align(table: jt.Var, layout: jt.Var, boxes: jt.Var, size: int, levels: int) -> jt.Var:
    """Pool upright (N, S, 5) boxes into size × size bins, giving (N, S, size², C).

    Each box reads the one of the first `levels` levels on which it spans 14 to 28 cells, or the
    nearest. A bin averages 2×2 samples, with no half-pixel shift. The boxes get no gradient.
    """
    require_shape("boxes", boxes, table.shape[0], None, 5)
    images, count, _ = boxes.shape
    outputs = _taps(images, count * size**2, 16)
    levels = min(levels, layout.shape[0])
    taps = launch(_HEADER, "roi_taps", [boxes, layout], outputs, size, levels)
    return gather(table, *taps).reshape(images, count, size**2, -1)


def anchor_patches(
    table: jt.Var, layout: jt.Var, anchors: jt.Var, per_cell: int
) -> tuple[jt.Var, jt.Var]:
    """The (N, S, 1, 9C) 3×3 patches round (N, S) anchors, and each one's place within its cell."""
    images, count = anchors.shape
    outputs = [((images, count * 9, 1), "int32"), like(anchors)]
    cells, slots = launch(_HEADER, "anchor_patches", [anchors, layout], outputs, per_cell)
    return gather(table, cells).reshape(images, count, 1, -1), slots


def _as_table(features: jt.Var) -> jt.Var:
    return features.reshape(features.shape[0], -1, features.shape[3])


def _taps(*shape: int) -> list[Output]:
    return [(shape, "int32"), (shape, "float32")]


def _grid_taps(positions: jt.Var) -> list[Output]:
    images, rows, cols, _ = positions.shape
    return _taps(images, rows * cols * 9, 4)


class _DeformableTaps(jt.Function):
    def execute(self, moves: jt.Var, geometry: tuple[int, int, int]) -> jt.Var:
        self.moves, self.geometry = moves, geometry
        outputs = _grid_taps(moves)
        self.cells, weights = launch(_HEADER, "deformable_taps", [moves], outputs, *geometry)
        return weights

    def grad(self, dweights: jt.Var) -> list[jt.Var]:
        operands, outputs = [dweights, self.moves], [like(self.moves)]
        return launch(_HEADER, "deformable_taps_backward", operands, outputs, *self.geometry)
