"""IoU and NMS of rotated boxes and of polygons, against torchvision, OpenCV and mmcv."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from harness.bench import Bench
from harness.checks import Check
from harness.race import Entry, enter
from harness.table import Row, Target
from harness.task import Arrays

from jdet_ses.geometry.boxes import boxes_to_polygons
from works.inputs import densest_scene, jittered, origin, random_boxes

KINDS = "rotated", "polygon"
PEERS = {  # the likeliest winner first, so that the others can be stopped early
    "rotated_iou": ("torchvision", "mmcv"),
    "polygon_iou": ("mmcv",),
    "rotated_nms": ("OpenCV", "mmcv"),
    "polygon_nms": ("mmcv",),
}
TARGETS = {"cpu": Target(faster=50), "cuda": Target(faster=5)}
NMS_IOU = 0.1
LIMIT_SECONDS = 15.0


def iou_rows(bench: Bench) -> Iterator[Row]:
    rows, cols = bench.sizes.iou_pairs
    for kind, (case, make) in product(KINDS, _cases(bench).items()):
        work = f"IoU, {kind}, {rows:,} × {cols:,}, {case}"
        a, b = _shapes(kind, make(rows)), _shapes(kind, make(cols))
        yield _row(bench, work, f"{kind}_iou", _same_ious, a=a, b=b)


def nms_rows(bench: Bench) -> Iterator[Row]:
    cases, counts = list(_cases(bench).items()), bench.sizes.nms_boxes
    for kind, count in product(KINDS, counts):
        for case, make in cases[-1:] if count == counts[-1] else cases:
            scores = (np.random.default_rng(0).permutation(count) + 1).astype(np.float32) / count
            inputs = {"shapes": _shapes(kind, make(count)), "scores": scores, "iou": NMS_IOU}
            yield _row(
                bench, f"NMS, {kind}, {count:,}, {case}", f"{kind}_nms", _same_kept, **inputs
            )


def _cases(bench: Bench) -> dict[str, Callable[[int], np.ndarray]]:
    rng, objects = np.random.default_rng(0), densest_scene(bench)
    return {
        "scattered": partial(random_boxes, rng, extent=1024, sides=(8, 64)),
        "all overlapping": partial(random_boxes, rng, extent=20, sides=(40, 100)),
        f"{origin(bench.labels)} scene": lambda count: jittered(rng, rng.choice(objects, count)),
    }


def _shapes(kind: str, boxes: np.ndarray) -> np.ndarray:
    return (boxes if kind == "rotated" else boxes_to_polygons(boxes)).astype(np.float32)


def _row(
    bench: Bench, work: str, op: str, same: Callable[[Arrays, Arrays], Check], **arrays: Any
) -> Row:
    inputs = bench.save(**arrays)
    ours = bench.ours(f"ours.geometry:{op.rpartition('_')[2]}", op=op, inputs=inputs)
    entries: list[Entry] = []
    for peer in PEERS[op]:
        beaten = [
            2 * entry.result.seconds + bench.sizes.budget for entry in entries if entry.passed
        ]
        result = bench.peer(
            f"peers.geometry_{peer.lower()}:{op}",
            repeats=0,
            limit=min([LIMIT_SECONDS, *beaten]),
            on_host=peer == "OpenCV",
            inputs=inputs,
            device=bench.device,
        )
        entries.append(enter(peer, result, partial(same, ours.outputs)))
    return Row(work, ours, entries, TARGETS[bench.device])


def _same_ious(ours: Arrays, theirs: Arrays) -> Check:
    """The peers' method fails on a few pairs, so not all need agree."""
    overlapping = (ours["iou"] != 0) | (theirs["iou"] != 0)
    share = (np.abs(ours["iou"] - theirs["iou"])[overlapping] < 1e-3).mean()
    return Check(bool(share >= 0.99), f"{share:.2%} of overlapping pairs within 1e-3")


def _same_kept(ours: Arrays, theirs: Arrays) -> Check:
    """One pair that falls the other way changes later choices too, so a few may differ."""
    differing = len(np.setxor1d(ours["kept"], theirs["kept"]))
    kept = len(ours["kept"])
    return Check(differing <= 0.1 * kept, f"{kept:,} kept, {differing} differ")
