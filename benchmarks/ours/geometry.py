"""IoU and NMS through `jdet_ses.ops`: from arrays on the CPU, and from Vars on a GPU."""

from collections.abc import Callable
from typing import Any

import numpy as np
from harness.task import Task, read_arrays

from jdet_ses import ops
from jdet_ses.runtime import jt
from ours.variables import finished, resident


def iou(op: str, inputs: str) -> Task:
    arrays = read_arrays(inputs)
    return _task("iou", getattr(ops, op), [arrays["a"], arrays["b"]])


def nms(op: str, inputs: str) -> Task:
    arrays = read_arrays(inputs)
    return _task(
        "kept", getattr(ops, op), [arrays["shapes"], arrays["scores"]], arrays["iou"].item()
    )


def _task(name: str, op: Callable[..., Any], arrays: list[np.ndarray], *numbers: float) -> Task:
    if not jt.flags.use_cuda:
        return Task(lambda: {name: op(*arrays, *numbers)})
    operands = [resident(array) for array in arrays]
    return Task(lambda: finished([op(*operands, *numbers)]), lambda got: {name: got[0].numpy()})
