"""Boxes as deltas from anchors, without gradients. Shapes are as in `ops.anchors`."""

import math
from dataclasses import dataclass

from jdet_ses.ops.checks import require_anchors, require_shape
from jdet_ses.runtime import jt
from jdet_ses.runtime.kernel import launch, like

MAX_LOG_RATIO = math.log(1000 / 16)


@dataclass(frozen=True)
class Coder:
    """Deltas are the centre's offset over the anchor's sides, the sides' log ratios, and a turn.

    relative: the offset is along the anchor's own axes, and the angles' difference is wrapped.
    Otherwise it is along the image's, and each angle is wrapped before they are subtracted.
    Angles wrap into [−wrap_start, 1 − wrap_start) × π. With a `width` of 4, boxes are upright.
    """

    relative: bool = False
    wrap_start: float = 0.5
    angle_unit: float = 1.0
    centre_weight: float = 1.0
    size_weight: float = 1.0
    width: int = 5

    def encode(
        self, anchors: jt.Var, matches: jt.Var, boxes: jt.Var, labels: jt.Var
    ) -> list[jt.Var]:
        """Each anchor's (N, A) class, or BACKGROUND or IGNORED, and its (N, A, width) deltas."""
        images, count = matches.shape
        require_anchors(anchors, images, count)
        require_shape("labels", labels, images, None)
        require_shape("boxes", boxes, *labels.shape, 5)
        operands = [anchors, matches, boxes, labels]
        outputs = [like(matches), ((images, count, self.width), "float32")]
        return launch("coder.h", "encode_targets", operands, outputs, *self._numbers())

    def decode(
        self, anchors: jt.Var, deltas: jt.Var, max_log_ratio: float = MAX_LOG_RATIO
    ) -> jt.Var:
        """The (N, A·K, 5) boxes that (N, A·K, width) deltas stand for, K to an anchor."""
        require_anchors(anchors, deltas.shape[0])
        each = deltas.shape[1] // anchors.shape[1]
        require_shape("deltas", deltas, None, anchors.shape[1] * each, self.width)
        operands, output = [anchors, deltas], ((*deltas.shape[:2], 5), "float32")
        numbers = max_log_ratio, *self._numbers()
        return launch("coder.h", "decode_boxes", operands, [output], *numbers)[0]

    def _numbers(self) -> tuple[float, ...]:
        return self.relative, self.wrap_start, self.angle_unit, self.centre_weight, self.size_weight
