"""Cutting a data set into lossless tiles with their labels, against the DOTA devkit."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from harness.bench import Bench
from harness.checks import Check
from harness.race import enter
from harness.table import Row, Target
from harness.task import Arrays

from jdet_ses.config.data import DotaConfig
from jdet_ses.data.formats.dota_labels import write_labels
from works.inputs import dota_scenes, origin


def rows(bench: Bench) -> Iterator[Row]:
    root, scenes = bench.folder(), dota_scenes(bench, bench.sizes.scenes)
    (root / "train/images").mkdir(parents=True)
    for scene in scenes:
        # The devkit writes the format that its inputs' names give, and both sides read by content.
        (root / f"train/images/{scene.name}.png").symlink_to(scene.image)
        write_labels(root / f"train/labelTxt/{scene.name}.txt", scene.annotations)
    config = DotaConfig(
        kind="dota", train_splits=("all",), tile_size=bench.sizes.tile, empty_tiles="keep", flip=0
    )
    ours = bench.ours(
        "ours.data:tiling", on_host=True, root=root, out=bench.folder(), data=config.model_dump()
    )
    theirs = bench.peer(
        "peers.devkit:tiling",
        on_host=True,
        split=root / "train",
        out=bench.folder(),
        size=config.tile_size,
        overlap=config.overlap_pixels,
        workers=bench.threads,
    )
    entry = enter("DOTA devkit", theirs, partial(_same_tiles, ours.outputs))
    work = f"Tiling {len(scenes)} {origin(bench.dota)} scenes at {config.tile_size} px"
    yield Row(work, ours, [entry], Target(faster=3))


def _same_tiles(ours: Arrays, theirs: Arrays) -> Check:
    """The devkit truncates corners and ends a pixel early, so an object on an edge may differ."""
    means = [np.sort(side["brightness"]) for side in (ours, theirs)]
    alike = len(means[0]) == len(means[1]) and np.allclose(*means, atol=0.01)
    objects = int(ours["objects"]), int(theirs["objects"])
    return Check(
        alike and abs(objects[0] - objects[1]) <= 0.02 * objects[0] + 2,
        f"{len(means[0])} and {len(means[1])} tiles, {'alike' if alike else 'unlike'} in "
        f"brightness, with {objects[0]:,} and {objects[1]:,} objects to train on",
    )
