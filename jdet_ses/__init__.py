"""Oriented object detection in aerial images with SES-Net, on Jittor.

`overrides` are config changes, as `--set` takes them: `["data.scales=[0.5, 1]"]`.
"""

from collections.abc import Sequence
from importlib import import_module
from os import PathLike, fspath
from pathlib import Path
from typing import Any

__all__ = ["evaluate", "load", "train"]

_Path = str | PathLike[str]


def __getattr__(name: str) -> Any:
    """`jdet_ses.ops` and `jdet_ses.layers` import Jittor, so they load on first use."""
    if name not in ("ops", "layers"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")


def train(
    config: _Path, data: _Path, out: _Path, init: _Path | None = None, overrides: Sequence[str] = ()
) -> Path:
    """Train a YAML or shipped config into `out`, or continue there. Returns the checkpoint."""
    from jdet_ses.config.loading import load_config, with_init
    from jdet_ses.data.datasets import training_set
    from jdet_ses.engine.run_folder import RunFolder

    settings = load_config(fspath(config), overrides)
    if init is not None:
        settings = with_init(settings, fspath(init))
    dataset = training_set(Path(data), settings.data)

    from jdet_ses.engine import train as engine  # imports Jittor, once the data is known to be good

    engine.train(settings, dataset, Path(out))
    return RunFolder(Path(out)).checkpoint


def load(checkpoint: _Path, overrides: Sequence[str] = ()) -> Any:
    """The detector or classifier in a checkpoint. Its `predict` takes a path or an array."""
    from jdet_ses.engine import predict  # imports Jittor

    return predict.load(Path(checkpoint), overrides)


def evaluate(checkpoint: _Path, data: _Path, overrides: Sequence[str] = ()) -> dict[str, Any]:
    """The score on the validation split, as `jdet-ses evaluate --json` prints it."""
    from jdet_ses.engine import evaluate as engine  # imports Jittor

    return engine.evaluate(load(checkpoint, overrides), Path(data)).as_json()
