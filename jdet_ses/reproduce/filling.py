"""Puts measured figures beside a table's published ones, and says what they were measured on."""

from collections.abc import Mapping, Sequence
from functools import cache

from jdet_ses.config.experiment import Config
from jdet_ses.config.model import ClassifierConfig
from jdet_ses.data.formats.dota_labels import class_key
from jdet_ses.reports.comparison import ComparedRow, Comparison
from jdet_ses.reproduce.memory import release
from jdet_ses.reproduce.plan import Entry, Plan
from jdet_ses.reproduce.runs import Run, architecture, paper_config, submits
from jdet_ses.reproduce.scores import Result, Task, task_of
from jdet_ses.reproduce.settings import Settings
from jdet_ses.reproduce.tables import SOURCES, Row, Table
from jdet_ses.reproduce.training import trained_on

Results = Mapping[tuple[Run, Task], Result]

_COUNTING = (
    "Parameters and FLOPs are counted on the paper's full-size backbone, with its 1,000-class "
    "classifier, at 224×224. FLOPs are multiply-adds."
)


def fill(
    table: Table,
    runs: Sequence[Run | None],
    plan: Plan,
    results: Results,
    settings: Settings,
) -> Comparison:
    rows = []
    for row, run in zip(table.rows, runs, strict=True):
        result = results.get((run, task_of(table, settings))) if run else None
        notes = [row.note] if row.note else []
        if run is not None and result is not None:
            notes += [_start(row, run), _scoring(table, result, settings)]
        elif run is not None:
            notes.append(_absence(plan[run]))
        scored = None if submits(table, settings) else result
        measured = tuple(_measured(key, row, scored) for key in table.columns.values())
        published = tuple(map(str, row.published))
        rows.append(ComparedRow(row.label, measured, published, row.config is None, tuple(notes)))
    sources = [SOURCES[key] for key in table.columns.values()]
    notes = [f"The published figures are from {table.published_on}."] if table.published_on else []
    notes += [*table.notes, *([_COUNTING] if "size" in sources else [])]
    return Comparison(
        title=table.title,
        warnings=tuple(warnings(settings)) if table.score else (),
        labels=table.labels,
        columns=tuple(table.columns),
        decimals=tuple(4 if source == "aemd" else 2 for source in sources),
        rows=tuple(rows),
        notes=tuple(notes),
    )


def warnings(settings: Settings) -> list[str]:
    """How these runs depart from the shipped configs."""
    changed = " ".join(f"--set {override}" for override in settings.overrides)
    texts = settings.budget.warning, changed and f"Not the paper's recipe: run with {changed}."
    return [text for text in texts if text]


def _measured(key: str, row: Row, result: Result | None) -> float | None:
    """One cell, in the paper's unit."""
    source = SOURCES[key]
    if source == "size" and row.config:
        backbone = architecture(paper_config(row)).model.backbone
        params, macs = _size(ClassifierConfig(kind="classifier", backbone=backbone))
        return params / 1e6 if key == "params" else macs / 1e9
    if result is None:
        return None
    if source == "aemd":
        return result.values["aemd"][key]
    suffix = "" if row.iou == "50" else row.iou
    if source == "classification":
        share = result.values[key]
    elif key == "map":
        share = result.values[f"map{suffix}"]
    else:
        share = {class_key(name): ap for name, ap in result.values[f"ap{suffix}"].items()}.get(key)
    return None if share is None else 100 * share


@cache
def _size(classifier: ClassifierConfig) -> tuple[int, int]:
    from jdet_ses.engine.size import model_size  # imports Jittor

    unused = {"data": {"kind": "imagenet"}, "train": {"batch_size": 1, "lr": 1}}
    size = model_size(Config.model_validate({"model": classifier, **unused}))
    release()
    return size["backbone_params"], size["backbone_macs"]


def _start(row: Row, run: Run) -> str:
    source = run.config.train.init
    if run.pretraining is not None:
        start = f"after pretraining on {trained_on(run.pretraining)}"
    else:
        start = f"from {source}" if source else "from random weights"
    if row.pretrain and run.pretraining is None:
        start += ", without the paper's ImageNet pretraining of the new layers"
    return f"Trained on {trained_on(run)}, {start}."


def _scoring(table: Table, result: Result, settings: Settings) -> str:
    if submits(table, settings):
        return (
            "Not scored here, because test labels are secret. The detections in "
            f"{result.description} are in submissions/, for DOTA's server."
        )
    if table.score == "aemd":
        return f"Measured on {result.values['images']:,} of {result.description}."
    if table.score == "classification":
        return f"Measured on {result.description}."
    classes = sum(ap is not None for ap in result.values["ap"].values())
    split = "" if table.always_val else ", rather than on the paper's test split"
    return (
        f"Measured on {result.description}{split}. mAP is the mean over the {classes} classes "
        "that have objects to find."
    )


def _absence(entry: Entry) -> str:
    if entry.failure:
        return f"Not measured: {entry.failure}"
    if entry.finished:
        return f"Not measured: evaluation needs --{entry.run.config.data.kind}."
    return (
        f"Not measured: training {'needs ' + entry.lacks if entry.lacks else 'has not finished'}."
    )
