"""Which recipe a run follows, and the data that it uses."""

import logging
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from filelock import FileLock

from jdet_ses.config.experiment import GeneratedConfig, Recipe
from jdet_ses.data.synthetic import generate_dota, generate_imagenet
from jdet_ses.errors import ConfigError

log = logging.getLogger(__name__)


def default_recipe(imagenet: Path | None, dota: Path | None) -> str:
    return "generated" if imagenet is None and dota is None else "short"


def data_roots(
    recipe: Recipe, imagenet: Path | None, dota: Path | None, out: Path
) -> tuple[Path, Path]:
    """The given data sets, with generated ones under `out` in place of those left out."""
    if imagenet and dota:
        return imagenet, dota
    sizes = recipe.generate
    if sizes is None:
        raise ConfigError(
            "This recipe needs both --imagenet and --dota. To finetune without pretraining, use "
            "`jdet-ses train quick/s2anet_ses`; to try the runner without data, give it neither."
        )
    return (
        imagenet or made_once(out / f"data/imagenet-{sizes.images_per_class}", _images(sizes)),
        dota or made_once(out / f"data/dota-{sizes.scenes}x{sizes.scene_size}", _scenes(sizes)),
    )


def _images(sizes: GeneratedConfig) -> Callable[[Path], None]:
    count = sizes.images_per_class
    return partial(
        generate_imagenet, train_per_class=count, val_per_class=-(-count // 4), size=64, seed=0
    )


def _scenes(sizes: GeneratedConfig) -> Callable[[Path], None]:
    count, size = sizes.scenes, sizes.scene_size
    return partial(generate_dota, train_scenes=count, val_scenes=-(-count // 4), size=size, seed=0)


def made_once(root: Path, generate: Callable[[Path], None]) -> Path:
    """Generate a missing data set under another name, so that half is never taken for all."""
    if root.is_dir():
        return root
    root.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(root.parent / ".lock"):  # every rank of a job comes here
        if not root.is_dir():
            log.info("Making %s.", root)
            unfinished = root.with_name(f".{root.name}.unfinished")
            shutil.rmtree(unfinished, ignore_errors=True)
            generate(unfinished)
            unfinished.rename(root)
    return root
