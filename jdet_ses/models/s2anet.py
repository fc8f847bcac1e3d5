"""S²ANet (Han et al., 2021).

The feature alignment module (FAM) refines one square anchor on each cell. The oriented detection
module (ODM) reads features aligned to those refined anchors, and detects from them.
"""

import math
from dataclasses import dataclass

import numpy as np

from jdet_ses.backbones.backbone import Backbone
from jdet_ses.layers.conv import Conv, Init
from jdet_ses.layers.fpn import FPN
from jdet_ses.layers.oriented import ORIENTATIONS, AlignConv, ORConv
from jdet_ses.models.anchors import anchor_losses, square_anchors
from jdet_ses.models.selection import Found, Selection
from jdet_ses.ops.anchors import decode_boxes
from jdet_ses.ops.elementwise import cast, fork
from jdet_ses.ops.pooling import channel_max
from jdet_ses.runtime import jt
from jdet_ses.runtime.arrays import to_var
from jdet_ses.structures import Batch

STRIDES = (8, 16, 32, 64, 128)
CLASS_PRIOR = -math.log(99)
OUTPUT_DEVIATION = 0.01
MAX_ANCHOR_LOG_RATIO, MAX_BOX_LOG_RATIO = math.log(1e6), math.log(1000 / 16)


class Tower(jt.Module):
    """Two 3×3 convs with ReLUs, then `output`. Returns (N, H × W, outputs) in float32."""

    def __init__(self, channels: int, width: int, output: Conv, init: Init) -> None:
        self.conv1 = Conv(channels, width, 3, init=init)
        self.conv2 = Conv(width, width, 3, init=init)
        self.output = output

    def execute(self, x: jt.Var) -> jt.Var:
        y = self.output(self.conv2(self.conv1(x, relu=True), relu=True))
        return cast(y, "float32").reshape(y.shape[0], -1, y.shape[3])


@dataclass
class Stage:
    """What the FAM or the ODM predicts: for each level, (N, H × W, ·)."""

    anchors: list[jt.Var]
    logits: list[jt.Var]
    deltas: list[jt.Var]


class S2ANet(jt.Module):
    class_layers = ("fam_class.output", "odm_class.output")  # those whose outputs are the classes

    def __init__(
        self,
        backbone: Backbone,
        classes: int,
        *,
        width: int,
        anchor_scale: float,
        init: Init,
        selection: Selection,
    ) -> None:
        def tower(channels: int, outputs: int, size: int, bias: float = 0.0) -> Tower:
            output = Conv(width, outputs, size, bias=bias, init=OUTPUT_DEVIATION)
            return Tower(channels, width, output, init)

        self.backbone = backbone
        self.fpn = FPN(backbone.channels[1:], width, extra=2)
        self.fam_box = tower(width, 5, 1)
        self.fam_class = tower(width, classes, 1, CLASS_PRIOR)
        self.align = AlignConv(width, width, init)
        self.orient = ORConv(width, width, init)
        self.odm_box = tower(width, 5, 3)
        self.odm_class = tower(width // ORIENTATIONS, classes, 3, CLASS_PRIOR)
        self.anchor_scale, self.selection = anchor_scale, selection

    def execute(self, images: np.ndarray) -> tuple[Stage, Stage]:
        """The FAM's and the ODM's predictions. The FAM classifies in training only."""
        fam, odm, aligned = Stage([], [], []), Stage([], [], []), []
        for stride, level in zip(STRIDES, self.fpn(self.backbone(images)[1:]), strict=True):
            count, height, width, _ = level.shape
            for_box, for_class, for_alignment = fork(level, 3)
            fam.anchors.append(square_anchors(height, width, stride, self.anchor_scale))
            fam.deltas.append(self.fam_box(for_box))
            if self.is_training():
                fam.logits.append(self.fam_class(for_class))
            refined = decode_boxes(fam.anchors[-1], fam.deltas[-1], MAX_ANCHOR_LOG_RATIO)
            odm.anchors.append(refined)
            aligned.append(
                self.align(for_alignment, refined.reshape(count, height, width, 5), stride)
            )
        for oriented in self.orient(aligned):
            for_box, for_class = fork(oriented)
            odm.deltas.append(self.odm_box(for_box))
            odm.logits.append(self.odm_class(channel_max(for_class, ORIENTATIONS)))
        return fam, odm

    def loss(self, batch: Batch) -> dict[str, jt.Var]:
        assert batch.boxes is not None
        boxes, labels, losses = to_var(batch.boxes), to_var(batch.labels), {}
        for name, stage in zip(("fam", "odm"), self(batch.images), strict=True):
            parts = stage.anchors, stage.logits, stage.deltas
            anchors, logits, deltas = (jt.concat(levels, 1) for levels in parts)
            losses[f"{name}_class"], losses[f"{name}_box"] = anchor_losses(
                anchors, logits, deltas, boxes, labels
            )
        return losses

    def predict(self, images: np.ndarray) -> list[Found]:
        """(N, H, W, 3) uint8 RGB -> each image's detections."""
        _, odm = self(images)
        decoded = [
            decode_boxes(anchors, deltas, MAX_BOX_LOG_RATIO)
            for anchors, deltas in zip(odm.anchors, odm.deltas, strict=True)
        ]
        jt.sync([*odm.logits, *decoded])
        logits, boxes = ([level.numpy() for level in levels] for levels in (odm.logits, decoded))
        return [
            self.selection([level[i] for level in logits], [level[i] for level in boxes])
            for i in range(len(images))
        ]
