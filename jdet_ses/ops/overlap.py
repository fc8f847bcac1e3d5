"""IoU and non-maximum suppression for rotated boxes and quadrilaterals.

Each op takes Jittor Vars and returns a Var, or takes NumPy arrays and returns an array. The
arithmetic is in float64. A shape that is not finite, or has no positive size, overlaps nothing.
"""

from typing import Any

import numpy as np

from jdet_ses.ops.checks import require_shape
from jdet_ses.runtime import jt
from jdet_ses.runtime.arrays import to_array, to_var
from jdet_ses.runtime.kernel import launch

_ROTATED, _QUADRILATERAL = "Rotated", "Quadrilateral"
_WIDTHS = {_ROTATED: 5, _QUADRILATERAL: 8}


def rotated_iou(a: Any, b: Any) -> Any:
    """(N, 5), (M, 5) -> (N, M). A box is (cx, cy, w, h, θ), with θ in radians."""
    return _iou(_ROTATED, a, b)


def polygon_iou(a: Any, b: Any) -> Any:
    """(N, 8), (M, 8) -> (N, M). The quadrilaterals need not be convex."""
    return _iou(_QUADRILATERAL, a, b)


def rotated_nms(boxes: Any, scores: Any, iou_threshold: float, labels: Any = None) -> Any:
    """Indices of the (N, 5) boxes that greedy NMS keeps, best first, ties by lower index.

    A box is suppressed by a better, kept box of the same label at an IoU above the threshold.
    """
    return _nms(_ROTATED, boxes, scores, iou_threshold, labels)


def polygon_nms(polygons: Any, scores: Any, iou_threshold: float, labels: Any = None) -> Any:
    """`rotated_nms` for (N, 8) quadrilaterals."""
    return _nms(_QUADRILATERAL, polygons, scores, iou_threshold, labels)


def _iou(kind: str, a: Any, b: Any) -> Any:
    dtype = _float_type(a, b)
    first, second = _shapes("a", a, kind, dtype), _shapes("b", b, kind, dtype)
    output = ((first.shape[0], second.shape[0]), dtype)
    (iou,) = launch("iou.h", f"pairwise_iou<jd::{kind}>", [first, second], [output])
    return iou if _any_var(a, b) else to_array(iou)


def _nms(kind: str, shapes: Any, scores: Any, threshold: float, labels: Any) -> Any:
    if not 0 <= threshold <= 1:
        raise ValueError(f"iou_threshold must be between 0 and 1, but is {threshold}.")
    inputs = _shapes("The shapes", shapes, kind, _float_type(shapes))
    count = inputs.shape[0]
    ranking = _as_var(scores, "float64")
    if labels is None:
        labels = np.zeros(count, np.int32)
    elif not _any_var(labels) and np.asarray(labels).dtype != np.int32:
        labels = np.unique(labels, return_inverse=True)[1]  # names, or integers too large for int32
    groups = _as_var(labels, "int32")
    require_shape("scores", ranking, count)
    require_shape("labels", groups, count)
    if count:
        operands, output = [inputs, ranking, groups], ((-count,), "int32")
        (kept,) = launch("nms.h", f"nms<jd::{kind}>", operands, [output], threshold)
    else:
        kept = to_var(np.zeros(0, np.int32))
    return kept if _any_var(shapes, scores) else kept.numpy().astype(np.int64)


def _any_var(*values: Any) -> bool:
    return any(isinstance(value, jt.Var) for value in values)


def _float_type(*values: Any) -> str:
    """float32 where that holds every input exactly, and otherwise float64."""
    dtypes = {str((value if _any_var(value) else np.asarray(value)).dtype) for value in values}
    return "float32" if dtypes <= {"float32", "float16", "bfloat16"} else "float64"


def _as_var(value: Any, dtype: str) -> jt.Var:
    if _any_var(value):
        return value if str(value.dtype) == dtype else value.cast(dtype)
    return to_var(np.asarray(value, dtype))


def _shapes(name: str, value: Any, kind: str, dtype: str) -> jt.Var:
    shapes = _as_var(value, dtype)
    if tuple(shapes.shape) == (0,):  # an empty list
        shapes = to_var(np.zeros((0, _WIDTHS[kind]), dtype))
    require_shape(name, shapes, None, _WIDTHS[kind])
    return shapes
