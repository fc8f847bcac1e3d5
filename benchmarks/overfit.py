"""Train a detector on eight real tiles and score it on the same eight.

A sound model reaches an AP of 0.9 or more, so run this before any long training:

    python benchmarks/overfit.py quick/s2anet_ses --dota DIR
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from jdet_ses.config.data import DotaConfig
from jdet_ses.config.loading import load_config
from jdet_ses.data.datasets import training_set
from jdet_ses.data.formats.dota_labels import write_labels
from jdet_ses.data.pixels.images import write_image
from jdet_ses.data.tiled.tiles import DotaTiles
from jdet_ses.engine.evaluate import evaluate
from jdet_ses.engine.predict import load
from jdet_ses.engine.train import train
from jdet_ses.reports.tables import format_score
from jdet_ses.structures import Annotations

TILES = 8
PLAIN = ["data.flip=0", "data.rotate=0", "data.balance=0", "data.scales=[1]"]


def write_tiles(dota: Path, config: DotaConfig, split: Path) -> None:
    """Copy tiles, drawn with a fixed seed, into a split of their own."""
    tiles, rng = DotaTiles(dota, config), np.random.default_rng(0)
    for index in rng.choice(len(tiles), TILES, replace=False):
        sample = tiles.sample(index, rng)
        names = tuple(tiles.class_names[label] for label in sample.labels)
        objects = Annotations(sample.polygons, names, np.zeros(len(names), int))
        write_image(split / f"images/{index}.png", sample.image)
        write_labels(split / f"labelTxt/{index}.txt", objects)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    parser.add_argument("--dota", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    overrides = [
        *PLAIN,
        "data.train_splits=[all]",
        "data.val_split=all",
        f"train.steps={arguments.steps}",
        *arguments.set,
    ]
    config = load_config(arguments.config, overrides)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        source = config.data.model_copy(update={"train_splits": ("train",)})
        write_tiles(arguments.dota, source, root / "train")
        train(config, training_set(root, config.data), root / "run")
        print(format_score(evaluate(load(root / "run/last.safetensors"), root)))


if __name__ == "__main__":
    main()
