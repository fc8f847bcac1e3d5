"""Matching anchors to objects, and coding boxes against anchors. Nothing here has a gradient.

Anchors are (N, A, 5) float32, or (1, A, 5) when all images share them. Objects are a batch's
(N, M, 5) boxes and (N, M) labels, padded with empty boxes.
"""

from jdet_ses.ops.checks import require_shape
from jdet_ses.runtime import jt
from jdet_ses.runtime.kernel import launch, like

BACKGROUND, IGNORED = -1, -2


def _require_anchors(anchors: jt.Var, images: int, count: int | None = None) -> None:
    require_shape("anchors", anchors, 1 if anchors.shape[0] == 1 else images, count, 5)


def assign_max_iou(anchors: jt.Var, boxes: jt.Var, positive: float, negative: float) -> jt.Var:
    """Each anchor's object as (N, A) int32, or BACKGROUND, or IGNORED.

    An anchor takes its best object at a rotated IoU of `positive` or more, and is background below
    `negative`. Each object, in order, then takes every anchor that ties for its own best IoU.
    """
    require_shape("boxes", boxes, None, None, 5)
    _require_anchors(anchors, boxes.shape[0])
    output = ((boxes.shape[0], anchors.shape[1]), "int32")
    return launch("assign.h", "assign_max_iou", [anchors, boxes], [output], positive, negative)[0]


def encode_targets(anchors: jt.Var, matches: jt.Var, boxes: jt.Var, labels: jt.Var) -> list[jt.Var]:
    """Each anchor's (N, A) class, or BACKGROUND or IGNORED, and its (N, A, 5) deltas."""
    images, count = matches.shape
    _require_anchors(anchors, images, count)
    require_shape("labels", labels, images, None)
    require_shape("boxes", boxes, *labels.shape, 5)
    outputs = [like(matches), ((images, count, 5), "float32")]
    return launch("coder.h", "encode_targets", [anchors, matches, boxes, labels], outputs)


def decode_boxes(anchors: jt.Var, deltas: jt.Var, max_log_ratio: float) -> jt.Var:
    """The (N, A, 5) boxes that (N, A, 5) deltas stand for."""
    require_shape("deltas", deltas, None, None, 5)
    _require_anchors(anchors, *deltas.shape[:2])
    return launch("coder.h", "decode_boxes", [anchors, deltas], [like(deltas)], max_log_ratio)[0]
