"""torchvision's rotated IoU. It has no rotated NMS, and its polygons must be rectangles."""

import math

import torch
from harness.settings import Settings
from harness.task import Task
from torchvision.ops import box_iou

from peers.tensors import read_tensors, task


def rotated_iou(inputs: str, device: str) -> Task:
    anticlockwise_degrees = torch.tensor([1, 1, 1, 1, -180 / math.pi], device=device)
    a, b = (boxes * anticlockwise_degrees for boxes in read_tensors(inputs, device).values())
    return task(lambda: {"iou": box_iou(a, b, fmt="cxcywhr")}, Settings(device))
