"""Checkpoints: safetensors files that hold their config and class names. See docs/training.md."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from pydantic import BaseModel, ValidationError

from jdet_ses.config.data import Radiometry
from jdet_ses.config.experiment import Config
from jdet_ses.errors import CheckpointError
from jdet_ses.files import replacing

FORMAT_VERSION = 2
_READABLE = ("1", "2")  # format 1 lacks the fields of `RunState` that have defaults
_VERSION_KEY, _RUN_KEY = "jdet_ses.format", "jdet_ses.run"

Arrays = dict[str, np.ndarray]


class RunState(BaseModel, frozen=True):
    """What a checkpoint says about its run."""

    config: Config
    class_names: tuple[str, ...]
    step: int
    steps: int
    seconds: float  # spent training so far
    data_digest: str  # of the training set
    init_digest: str | None  # of the file that `train.init` names, or else that name
    pretrained: tuple[str, ...]  # the backbone's variables that `train.init` supplied
    radiometry: Radiometry | None = None  # None when the training images were 8-bit pictures

    @property
    def finished(self) -> bool:
        return self.step >= self.steps


@dataclass(frozen=True)
class Checkpoint:
    run: RunState
    model: Arrays
    optimizer: Arrays  # empty once the run has finished


def save_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    parts = {"model": checkpoint.model, "optimizer": checkpoint.optimizer}
    tensors = {
        f"{part}.{name}": np.ascontiguousarray(array)
        for part, arrays in parts.items()
        for name, array in arrays.items()
    }
    metadata = {_VERSION_KEY: str(FORMAT_VERSION), _RUN_KEY: checkpoint.run.model_dump_json()}
    with replacing(path) as scratch:
        scratch.write_bytes(safetensors.numpy.save(tensors, metadata))


def load_checkpoint(path: Path) -> Checkpoint:
    run, tensors = read_weights(path)
    if run is None:
        raise CheckpointError(
            f"{path} holds weights but no jdet_ses config. Pass a run's last.safetensors here; "
            "public ResNet weights go to `train --init`."
        )
    return Checkpoint(run, under(tensors, "model."), under(tensors, "optimizer."))


def read_weights(path: Path) -> tuple[RunState | None, Arrays]:
    """Any safetensors file's arrays, and its run if it is one of our checkpoints."""
    if not path.is_file():
        hint = f"Pass {path / 'last.safetensors'}." if path.is_dir() else "Check the path."
        raise CheckpointError(f"{path} is not a file. {hint}")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, TypeError) as error:
        raise CheckpointError(
            f"{path} cannot be read as safetensors ({error}). It may be cut short, or be a "
            "pickle such as .pth, which is never opened. Use a whole float32 .safetensors file."
        ) from error
    if _VERSION_KEY not in metadata:
        return None, tensors
    if metadata[_VERSION_KEY] not in _READABLE:
        raise CheckpointError(
            f"{path} has checkpoint format {metadata[_VERSION_KEY]}, and this release reads "
            f"formats up to {FORMAT_VERSION}. Upgrade jdet_ses."
        )
    try:
        return RunState.model_validate_json(metadata.get(_RUN_KEY, "")), tensors
    except ValidationError as error:
        problem = error.errors()[0]
        raise CheckpointError(
            f"{path}: its config is not understood ({'.'.join(map(str, problem['loc']))}: "
            f"{problem['msg']}). If a later release wrote it, upgrade jdet_ses."
        ) from error


def under(named: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    """The entries whose names start with `prefix`, without it."""
    return {name[len(prefix) :]: item for name, item in named.items() if name.startswith(prefix)}
