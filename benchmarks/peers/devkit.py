"""The DOTA devkit's tiling."""

from pathlib import Path

import cv2
from dotadevkit.ops import DataSplitter
from harness.task import Arrays, Task


def tiling(split: str, out: str, size: int, overlap: int, workers: int) -> Task:
    splitter = DataSplitter(split, out, gap=overlap, subsize=size, num_process=workers)

    def outputs(_: None) -> Arrays:
        labels = (path.read_text() for path in Path(out, "labelTxt").iterdir())
        return {
            "brightness": [cv2.imread(path).mean() for path in Path(out, "images").iterdir()],
            "objects": sum(text.count(" 0\n") for text in labels),
        }

    return Task(lambda: splitter.splitdata(1), outputs)
