"""A training run's folder: its checkpoint, its log, and the rules for continuing it."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from jdet_ses.config.experiment import Config
from jdet_ses.engine.checkpoint import Checkpoint, load_checkpoint
from jdet_ses.errors import CheckpointError
from jdet_ses.files import remove_unfinished

# These may change between the parts of a run. The last two are compared by content instead.
_FREE_KEYS = {"train.workers", "train.checkpoint_every", "train.init", "data.train_splits"}


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoint = path / "last.safetensors"
        self.metrics = path / "metrics.jsonl"
        self.events = path / "tensorboard"

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep other processes from training here."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock").acquire(timeout=0)
        except Timeout:
            raise CheckpointError(
                f"{self.path} is in use by another run. Stop that one, or choose another folder."
            ) from None
        with lock:
            yield

    def earlier(self, config: Config, data_digest: str) -> Checkpoint | None:
        """The checkpoint to continue from, if any. Another run's is refused."""
        if not self.checkpoint.exists():
            return None
        checkpoint = load_checkpoint(self.checkpoint)
        run = checkpoint.run
        before, now = (dict(_flatten(c.model_dump())) for c in (run.config, config))
        differences = [
            f"{key} was {before.get(key)} and is now {now.get(key)}"
            for key in sorted((before.keys() | now.keys()) - _FREE_KEYS)
            if before.get(key) != now.get(key)
        ]
        if not differences and run.data_digest != data_digest:
            differences.append("it was trained on other data")
        # An initial file that has since been deleted is known by its name alone.
        if init_digest(config.train.init) not in (run.init_digest, run.config.train.init):
            differences.append(f"it started from other weights ({run.config.train.init})")
        if differences:
            raise CheckpointError(
                f"{self.path} holds another run: {'; '.join(differences[:3])}. Choose another "
                "--out, or delete that folder. To go on from its weights, pass them as --init."
            )
        return checkpoint

    def rewind(self, step: int) -> None:
        """Drop what was written after the checkpoint of `step`: those steps will be run again."""
        for path in (self.checkpoint, self.metrics):
            remove_unfinished(path)
        with self.metrics.open("a+b") as file:
            file.seek(0)
            file.truncate(sum(len(line) for line in islice(file, step) if line.endswith(b"\n")))


def init_digest(source: str | None) -> str | None:
    if source is None or not Path(source).is_file():
        return source
    with Path(source).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _flatten(tree: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
