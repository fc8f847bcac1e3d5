"""What heads that predict at every anchor share: their towers, and the form of their output."""

import math
from dataclasses import dataclass, field

from jdet_ses.layers.conv import Conv, Init
from jdet_ses.ops.anchors import best_anchors
from jdet_ses.ops.coder import Coder
from jdet_ses.ops.elementwise import cast, join
from jdet_ses.ops.gather import take
from jdet_ses.ops.losses import count_positives, focal_loss, smooth_l1_loss
from jdet_ses.runtime import jt

CLASS_PRIOR = -math.log(99)
OUTPUT_DEVIATION = 0.01
FOCAL_ALPHA = 0.25


class Tower(jt.Module):
    """`depth` 3×3 convs with ReLUs, then `output`."""

    def __init__(self, channels: int, width: int, depth: int, output: Conv, init: Init) -> None:
        self._names = [f"conv{index + 1}" for index in range(depth)]
        for index, name in enumerate(self._names):
            setattr(self, name, Conv(width if index else channels, width, 3, init=init))
        self.output = output

    def execute(self, x: jt.Var) -> jt.Var:
        for name in self._names:
            x = getattr(self, name)(x, relu=True)
        return self.output(x)


def by_anchor(outputs: jt.Var, width: int) -> jt.Var:
    """(N, H, W, shapes × width) -> (N, A, width)."""
    return outputs.reshape(outputs.shape[0], -1, width)


@dataclass
class DensePredictions:
    """For each level: (1 or N, A, 5) anchors, (N, A, classes) logits and the coder's deltas."""

    coder: Coder
    anchors: list[jt.Var] = field(default_factory=list)
    logits: list[jt.Var] = field(default_factory=list)
    deltas: list[jt.Var] = field(default_factory=list)

    def losses(
        self, anchors: jt.Var, matches: jt.Var, boxes: jt.Var, labels: jt.Var, beta: float
    ) -> tuple[jt.Var, jt.Var]:
        """Focal and smooth L1 losses, divided by the number of positives among all `anchors`."""
        classes, targets = self.coder.encode(anchors, matches, boxes, labels)
        positives, deltas = count_positives(classes), cast(join(self.deltas), "float32")
        return (
            focal_loss(join(self.logits), classes, FOCAL_ALPHA) / positives,
            smooth_l1_loss(deltas, targets, classes, beta) / positives,
        )

    def best(self, count: int) -> tuple[jt.Var, jt.Var]:
        """The float32 logits and decoded boxes of each level's `count` best anchors, joined."""
        chosen = [best_anchors(level, count) for level in self.logits]
        anchors, logits, deltas = (
            cast(join(list(map(take, levels, chosen))), "float32")
            for levels in (self.anchors, self.logits, self.deltas)
        )
        return logits, self.coder.decode(anchors, deltas)
