"""`jdet-ses merge` on one huge scene, against itself on a tenth of it."""

import json
import math
from collections.abc import Iterator

import numpy as np
from harness.bench import Bench, Result
from harness.checks import Check
from harness.race import Entry
from harness.table import Row, Target

from jdet_ses.data.detections.detection_files import write_detections
from jdet_ses.geometry.boxes import boxes_to_polygons
from jdet_ses.structures import ClassDetections
from works.inputs import jittered, random_boxes

COPIES = 4  # detections of each object
SPACING, TILE_STEP, IOU = 48, 824, 0.1

Measured = tuple[Result, Check]


def rows(bench: Bench) -> Iterator[Row]:
    count = bench.sizes.merged
    parts = zip(_measure(bench, count), _measure(bench, count // 10), strict=True)
    for name, ((large, check), small) in zip(
        ("whole process", "its NMS alone"), parts, strict=True
    ):
        work = f"`merge`, {count:,} detections in one scene, {name}"
        yield Row(
            work, large, [Entry(f"itself on {count // 10:,}", *small)], Target(longest=12), check
        )


def _measure(bench: Bench, count: int) -> Iterator[Measured]:
    """The objects stand apart on a grid, so exactly one detection of each must be left."""
    rng, objects = np.random.default_rng(0), count // COPIES
    boxes = random_boxes(rng, objects, 0, (16, 28))
    boxes[:, :2] = np.column_stack(np.divmod(np.arange(objects), math.isqrt(objects) + 1)) * SPACING
    boxes = jittered(rng, rng.permutation(boxes.repeat(COPIES, axis=0)), 0.03)
    polygons, scores = boxes_to_polygons(boxes).round(1) + SPACING, rng.random(count).round(4)
    origins = (polygons[:, :2] // TILE_STEP * TILE_STEP).astype(int)
    tiles = np.array([f"scene__1__{left}___{top}" for left, top in origins.tolist()])
    folder = bench.folder()
    in_tiles = ClassDetections(tiles, scores, (polygons - np.tile(origins, 4)).round(1))
    write_detections(folder / "tiles", {"ship": in_tiles})

    def check(kept: int) -> Check:
        return Check(kept == objects, f"{kept:,} kept for {objects:,} objects")

    command = ["-m", "jdet_ses", "merge", folder / "tiles", "--out", folder / "merged", "--json"]
    whole = bench.ours("harness.commands:python", repeats=1, arguments=command)
    yield whole, check(json.loads(str(whole.outputs["printed"]))["kept"])
    inputs = bench.save(shapes=polygons, scores=scores, iou=IOU)
    alone = bench.ours("ours.geometry:nms", op="polygon_nms", inputs=inputs)
    yield alone, check(len(alone.outputs["kept"]))
