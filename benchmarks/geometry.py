"""Time rotated IoU and NMS through `jdet_ses.ops` beside torchvision and OpenCV.

    pip install ".[benchmarks]"
    python benchmarks/geometry.py [--labels DIR]

Every side gets all the cores and its own input type, made beforehand. Times are medians.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
import torchvision

from jdet_ses import ops
from jdet_ses.data.dota_labels import label_files, read_labels
from jdet_ses.geometry.boxes import polygons_to_boxes

NMS_IOU = 0.1


def median_seconds(work: Callable[[], object], budget: float = 1.5) -> float:
    work()
    times: list[float] = []
    while len(times) < 3 or sum(times) < budget:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def random_boxes(rng: np.random.Generator, count: int, extent: float, sides: tuple) -> np.ndarray:
    parts = rng.uniform(0, extent, (count, 2)), rng.uniform(*sides, (count, 2))
    return np.column_stack([*parts, rng.uniform(-np.pi / 2, np.pi / 2, count)]).astype(np.float32)


def detections_of(rng: np.random.Generator, objects: np.ndarray, count: int) -> np.ndarray:
    """Several slightly wrong boxes on each object, as a detector gives before NMS."""
    boxes = objects[rng.integers(len(objects), size=count)]
    boxes[:, :2] += rng.normal(0, 0.1, (count, 2)) * boxes[:, 3:4]
    boxes[:, 2:4] *= rng.lognormal(0, 0.1, (count, 2))
    boxes[:, 4] += rng.normal(0, 0.05, count)
    return boxes.astype(np.float32)


def in_degrees(boxes: np.ndarray) -> np.ndarray:
    return boxes * np.float32([1, 1, 1, 1, 180 / np.pi])


def report(case: str, ours: Callable, peer_name: str, peer: Callable, agreement: str) -> None:
    theirs, mine = median_seconds(peer), median_seconds(ours)
    cells = case, f"{mine * 1e3:.2f} ms", f"{peer_name} {theirs * 1e3:,.0f} ms"
    print(f"| {' | '.join(cells)} | {theirs / mine:.0f}× | {agreement} |", flush=True)


def compare_iou(case: str, a: np.ndarray, b: np.ndarray) -> None:
    # torchvision's angles are in degrees and run anticlockwise.
    tensors = [
        torch.from_numpy(in_degrees(boxes) * np.float32([1, 1, 1, 1, -1])) for boxes in (a, b)
    ]
    ours = partial(ops.rotated_iou, a, b)
    peer = partial(torchvision.ops.box_iou, *tensors, fmt="cxcywhr")
    close = (np.abs(ours() - peer().numpy()) < 1e-3).mean()
    report(
        f"IoU {len(a)} × {len(b)}, {case}", ours, "torchvision", peer, f"{close:.2%} within 1e-3"
    )


def compare_nms(case: str, boxes: np.ndarray, rng: np.random.Generator) -> None:
    scores = (rng.permutation(len(boxes)) + 1).astype(np.float32) / len(boxes)
    rectangles = [((x, y), (w, h), angle) for x, y, w, h, angle in in_degrees(boxes).tolist()]
    ours = partial(ops.rotated_nms, boxes, scores, NMS_IOU)
    peer = partial(cv2.dnn.NMSBoxesRotated, rectangles, scores, 0, NMS_IOU)
    kept, theirs = set(ours().tolist()), set(peer().tolist())
    agreement = f"{len(kept)} kept, {len(kept ^ theirs)} differ"
    report(f"NMS {len(boxes):,}, {case}", ours, "OpenCV", peer, agreement)


def densest_scene(labels: Path) -> np.ndarray:
    scenes = (read_labels(path).polygons for path in label_files(labels).values())
    return polygons_to_boxes(max(scenes, key=len))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--labels", type=Path, help="DOTA label files, for the real cases")
    labels, rng = parser.parse_args().labels, np.random.default_rng(0)
    makers = {
        "scattered": partial(random_boxes, rng, extent=1024, sides=(8, 64)),
        "all overlapping": partial(random_boxes, rng, extent=20, sides=(40, 100)),
    }
    if labels:
        makers["real scene"] = partial(detections_of, rng, densest_scene(labels))
    print("| Work | Ours | Peer | Ratio | Agreement |\n|---|---|---|---|---|")
    for case, make in makers.items():
        compare_iou(case, make(1000), make(2000))
    for count in (10_000, 2000):
        for case, make in makers.items():
            compare_nms(case, make(count), rng)


if __name__ == "__main__":
    main()
