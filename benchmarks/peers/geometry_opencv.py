"""OpenCV's rotated NMS, which runs on the CPU whatever the device."""

import math

import cv2
from harness.task import Task, read_arrays


def rotated_nms(inputs: str, device: str) -> Task:
    boxes, scores, iou = read_arrays(inputs).values()
    rectangles = [((x, y), (w, h), math.degrees(angle)) for x, y, w, h, angle in boxes.tolist()]
    return Task(lambda: {"kept": cv2.dnn.NMSBoxesRotated(rectangles, scores, 0, iou.item())})
