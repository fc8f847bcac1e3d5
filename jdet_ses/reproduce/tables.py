"""A paper's table as data: its rows, their published figures, and the configs behind them."""

from decimal import Decimal
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, PositiveInt, ValidationError, model_validator

from jdet_ses.config.section import Section
from jdet_ses.config.yaml_files import read_yaml
from jdet_ses.data.formats.dota_labels import DOTA_CLASSES
from jdet_ses.errors import ConfigError

PUBLISHED = Path(__file__).with_name("published")

# Where a column's figures come from: counting, the equivariance score, or a model's evaluation.
Source = Literal["size", "aemd", "classification", "detection"]
SOURCES: dict[str, Source] = {
    **dict.fromkeys(("params", "flops"), "size"),
    **dict.fromkeys(("rotation", "reflection", "skew", "scale"), "aemd"),
    **dict.fromkeys(("top1", "top5"), "classification"),
    **dict.fromkeys(("map", *DOTA_CLASSES), "detection"),
}


class Row(Section):
    label: tuple[str, ...]
    published: tuple[Decimal, ...]  # with the paper's own digits
    config: str | None = None  # without one, the row is quoted
    overrides: tuple[str, ...] = Field((), alias="set")
    pretrain: str | None = None  # the classifier that the paper starts this detector from
    iou: Literal["50", "75", "50_95"] = "50"
    note: str | None = None


class FigureSpec(Section):
    name: str = Field(pattern=r"^[\w-]+$")
    kind: Literal["detections", "anchors", "iou_by_angle"]
    title: str
    rows: dict[str, PositiveInt] = Field(default_factory=dict)  # by caption, counting from 1
    classes: tuple[str, ...] = ()  # to show, where the data has them


class Table(Section):
    title: str
    published_on: str | None = None
    always_val: bool = False  # the paper itself trains on train and scores val
    notes: tuple[str, ...] = ()
    labels: tuple[str, ...] = Field(min_length=1)  # the headings over the rows' labels
    columns: dict[str, str] = Field(min_length=1)  # from a heading to a key of SOURCES
    rows: tuple[Row, ...] = Field(min_length=1)
    figures: tuple[FigureSpec, ...] = ()

    @property
    def score(self) -> Source | None:
        """What the table needs of a trained model, if anything."""
        return next((SOURCES[key] for key in self.columns.values() if SOURCES[key] != "size"), None)

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        if unknown := [key for key in self.columns.values() if key not in SOURCES]:
            raise ValueError(f"{unknown[0]} is no column. Choose from {', '.join(SOURCES)}")
        if len({SOURCES[key] for key in self.columns.values()} - {"size"}) > 1:
            raise ValueError("a table holds one of accuracy, AP and AEMD. Split this one")
        for number, row in enumerate(self.rows, 1):
            if (len(row.label), len(row.published)) != (len(self.labels), len(self.columns)):
                raise ValueError(
                    f"row {number} needs {len(self.labels)} labels and {len(self.columns)} "
                    f"published figures, but has {len(row.label)} and {len(row.published)}"
                )
        ours = {number for number, row in enumerate(self.rows, 1) if row.config}
        for figure in self.figures:
            fits = self.score == "detection" and figure.rows and ours >= set(figure.rows.values())
            if figure.kind != "iou_by_angle" and not fits:
                raise ValueError(f"{figure.name} must name rows that have a detector's config")
        return self


def table_names() -> list[str]:
    """SES-Net's tables, then A²S-Det's."""
    names = (path.stem for path in PUBLISHED.glob("*.yaml"))
    return sorted(names, key=lambda name: (not name.startswith("ses-"), name))


def load_tables(name: str) -> dict[str, Table]:
    """`name` is a shipped table, `all`, or a YAML file."""
    shipped = {each: PUBLISHED / f"{each}.yaml" for each in table_names()}
    if name == "all":
        return {each: _read(path) for each, path in shipped.items()}
    path = shipped.get(name, Path(name))
    if not path.is_file():
        raise ConfigError(
            f"{name} is neither a table nor a file. Choose from {', '.join(shipped)}, or all."
        )
    return {path.stem: _read(path)}


def _read(path: Path) -> Table:
    try:
        # Every value is text, so 17.70 keeps its zero and `no` stays a word.
        return Table.model_validate(read_yaml(path, as_text=True))
    except ValidationError as error:
        problem = error.errors()[0]
        place = f" {'.'.join(map(str, problem['loc']))}:" if problem["loc"] else ""
        raise ConfigError(
            f"{path}:{place} {problem['msg'].removeprefix('Value error, ')}. "
            "See docs/reproducing.md for a table's keys."
        ) from error
