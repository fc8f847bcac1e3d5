"""mmcv's IoU and NMS."""

from collections.abc import Callable
from functools import partial
from typing import Any

from harness.settings import Settings
from harness.task import Task
from mmcv import ops

from peers.tensors import read_tensors, task


def _iou(op: Callable[..., Any], inputs: str, device: str) -> Task:
    a, b = read_tensors(inputs, device).values()
    return task(lambda: {"iou": op(a, b)}, Settings(device))


def _nms(op: Callable[..., Any], inputs: str, device: str) -> Task:
    shapes, scores, iou = read_tensors(inputs, device).values()
    scores, threshold = scores.to(shapes.dtype), iou.item()
    return task(lambda: {"kept": op(shapes, scores, threshold)[1]}, Settings(device))


rotated_iou, polygon_iou = partial(_iou, ops.box_iou_rotated), partial(_iou, ops.box_iou_quadri)
rotated_nms, polygon_nms = partial(_nms, ops.nms_rotated), partial(_nms, ops.nms_quadri)
