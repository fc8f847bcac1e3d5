"""Trains a plan's runs, and checks beforehand what could stop one."""

from collections.abc import Iterable
from pathlib import Path

from jdet_ses.data.datasets import training_set
from jdet_ses.engine.checkpoint import RunState
from jdet_ses.files import replacing
from jdet_ses.reproduce.data import Data
from jdet_ses.reproduce.memory import release
from jdet_ses.reproduce.runs import Run, architecture


def check_starting_weights(runs: Iterable[Run], data: Data) -> None:
    """Fetch the public weights that these runs start from, and see that they fit."""
    checked = set()
    for run in runs:
        model, source = run.config.model, run.config.train.init
        run.config.check_frozen_weights(run.source, "finetune.")
        key = architecture(run.config).model.backbone.model_dump_json(), source
        if source is None or run.pretraining or key in checked:
            continue
        from jdet_ses.engine.build import build_model  # imports Jittor
        from jdet_ses.engine.weights import initialize

        class_names = data.training(run).class_names
        initialize(build_model(model, len(class_names)), source, class_names)
        release()
        checked.add(key)


def train_run(run: Run, data: Data) -> RunState:
    from jdet_ses.engine.train import train  # imports Jittor

    with replacing(_record(run)) as scratch:
        scratch.write_text(data.training(run).description + "\n", encoding="utf-8")
    try:
        return train(run.config, training_set(data.root(run), run.config.data), run.path)
    finally:
        release()


def trained_on(run: Run) -> str:
    """What the run's training data was, even when that is no longer given."""
    record = _record(run)
    return record.read_text(encoding="utf-8").strip() if record.exists() else "unrecorded data"


def _record(run: Run) -> Path:
    return run.path / "trained_on.txt"
