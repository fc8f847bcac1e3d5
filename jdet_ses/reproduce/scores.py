"""Evaluates finished runs, and keeps each result until its checkpoint or its data changes."""

import logging
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError
from tqdm import tqdm

from jdet_ses.data.detections.detection_files import by_class, write_detections
from jdet_ses.engine.run_folder import init_digest
from jdet_ses.files import replacing
from jdet_ses.reproduce.data import Data
from jdet_ses.reproduce.memory import release
from jdet_ses.reproduce.runs import Run, submits
from jdet_ses.reproduce.settings import Settings
from jdet_ses.reproduce.tables import Table

log = logging.getLogger(__name__)

Task = Literal["score", "aemd", "submission"]


class Result(BaseModel, frozen=True):
    checkpoint: str | None  # the digests of what was evaluated, and on what
    data: str
    description: str  # of that data
    values: dict[str, Any]


def task_of(table: Table, settings: Settings) -> Task:
    if submits(table, settings):
        return "submission"
    return "aemd" if table.score == "aemd" else "score"


def submission_path(run: Run) -> Path:
    return run.path / "submission.zip"


def stored_result(run: Run, task: Task, data: Data) -> Result | None:
    """The result, unless it is out of date. Where no data is given, it stands as it was made."""
    try:
        result = Result.model_validate_json((run.path / f"{task}.json").read_bytes())
    except (FileNotFoundError, ValidationError):
        return None
    stale = (
        result.checkpoint != init_digest(str(run.folder.checkpoint))
        or (data.has(run) and result.data != data.test(run, task == "submission").digest)
        or (task == "submission" and not submission_path(run).exists())
    )
    return None if stale else result


def make_result(run: Run, task: Task, data: Data, settings: Settings) -> Result:
    test = data.test(run, task == "submission")
    log.info("Evaluating %s on %s.", run.source, test.description)
    result = Result(
        checkpoint=init_digest(str(run.folder.checkpoint)),
        data=test.digest,
        description=test.description,
        values=_evaluate(run, task, data, settings),
    )
    release()
    with replacing(run.path / f"{task}.json") as scratch:
        scratch.write_text(result.model_dump_json(indent=2) + "\n", encoding="utf-8")
    return result


def _evaluate(run: Run, task: Task, data: Data, settings: Settings) -> dict[str, Any]:
    from jdet_ses.engine.equivariance import measure_equivariance  # imports Jittor
    from jdet_ses.engine.evaluate import evaluate
    from jdet_ses.engine.predict import Detector, load

    protocol = ["data.seams=devkit"] if run.config.data.kind == "dota" else []  # the papers'
    trained = load(run.folder.checkpoint, [f"train.workers={run.config.train.workers}", *protocol])
    match task:
        case "score":
            return evaluate(trained, data.root(run)).as_json()
        case "aemd":
            images = settings.budget.aemd_images
            return measure_equivariance(trained, data.root(run), images).as_json()
        case "submission":
            assert isinstance(trained, Detector)
            paths = tqdm(data.test(run, True).images, "Detecting", unit="scene", mininterval=1)
            found = {path.stem: trained.predict(path) for path in paths}
            write_detections(submission_path(run), by_class(found, trained.class_names))
            return {"detections": sum(map(len, found.values()))}
