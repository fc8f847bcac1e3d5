"""Loss curves and the per-class AP chart, as figures that need no display or global backend."""

import json
import logging
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from jdet_ses.data.formats.dota_labels import class_key
from jdet_ses.errors import DataError
from jdet_ses.files import replacing
from jdet_ses.metrics.detection import DetectionScore
from jdet_ses.reports.colours import class_colour, hex_colour
from jdet_ses.reports.lettering import add_legend, choose_fonts, short, spell_out_missing_letters
from jdet_ses.reports.tables import percent

log = logging.getLogger(__name__)

# A longer curve is drawn faintly, under the means of this many stretches of it.
_CURVE_POINTS = 100


def loss_curves(metrics: Path, title: str) -> Figure:
    """The loss and its terms by step, beside the learning rate, from a metrics.jsonl."""
    records = _read_metrics(metrics)
    steps = np.array(sorted(records))
    rows = [records[step] for step in steps.tolist()]
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    losses, rates = figure.subplots(1, 2, width_ratios=(2, 1))
    figure.suptitle(title, parse_math=False)

    terms = list(dict.fromkeys(term for _, _, values in rows for term in values))
    curves = [("total", "black", [loss for loss, _, _ in rows])]
    if len(terms) > 1:
        curves += [
            (term, f"C{index}", [values.get(term, np.nan) for _, _, values in rows])
            for index, term in enumerate(terms)
        ]
    marker = "." if len(steps) < 30 else ""
    lines = []
    for _, colour, curve in curves:
        values = np.where(np.isfinite(curve), curve, np.nan)
        if len(steps) > _CURVE_POINTS:
            losses.plot(steps, values, color=colour, alpha=0.2, linewidth=0.6)
        lines += losses.plot(_means(steps), _means(values), color=colour, marker=marker)
    add_legend(losses, lines, [name for name, _, _ in curves], loc="upper right")
    losses.set(xlabel="step", ylabel="loss", ylim=(0, None))

    rates.plot(steps, [rate for _, rate, _ in rows], color="black", marker=marker)
    rates.set(xlabel="step", ylabel="learning rate", ylim=(0, None))
    for axes in (losses, rates):
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.3)
    return figure


def ap_chart(score: DetectionScore, class_names: Sequence[str] = ()) -> Figure:
    """A bar for each class's AP50, with marks for its AP75 and AP50:95.

    The classes in `class_names` take the colour of their detections.
    """
    colours = {class_key(name): hex_colour(class_colour(i)) for i, name in enumerate(class_names)}
    figure = Figure(figsize=(8, min(1.5 + 0.3 * len(score.ap), 100)), layout="constrained")
    axes = figure.subplots()
    rows = range(len(score.ap))
    bars = axes.barh(
        rows,
        [ap or 0 for ap in score.ap.values()],
        color=[colours.get(class_key(name), "grey") for name in score.ap],
    )
    backing = {"facecolor": "white", "edgecolor": "none", "pad": 1}
    axes.bar_label(bars, [percent(ap) for ap in score.ap.values()], padding=4, bbox=backing)
    for label, marker, by_class in (("AP75", "o", score.ap75), ("AP50:95", "D", score.ap50_95)):
        values = np.array([by_class[name] for name in score.ap], float)
        axes.plot(values, rows, marker, color="black", markerfacecolor="white", ms=5, label=label)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    axes.set_yticks(rows, list(map(short, score.ap)), parse_math=False)
    if score.map is not None:
        axes.axvline(score.map, color="grey", linestyle="--", linewidth=1, zorder=0)
    axes.set(xlabel="AP50 (bars)", xlim=(0, 1.1), ylim=(len(rows) - 0.4, -0.7))
    axes.set_title(f"mAP {percent(score.map)}\n{score.protocol}", size=9, parse_math=False)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def save_figure(figure: Figure, path: Path) -> None:
    """An SVG keeps its text as text. Any other format spells out the letters that no font has."""
    if not choose_fonts(figure) and path.suffix != ".svg":
        spell_out_missing_letters(figure)
    with (
        replacing(path) as scratch,
        rc_context({"svg.fonttype": "none"}),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # an SVG's viewer sets those
        figure.savefig(scratch, dpi=120)


def _means(values: np.ndarray) -> list[float]:
    stretches = np.array_split(values, _CURVE_POINTS)
    return [float(stretch.mean()) for stretch in stretches if len(stretch)]


def _read_metrics(path: Path) -> dict[int, tuple[float, float, dict[str, float]]]:
    """Loss, learning rate and terms by step. A step that a resumed run repeated counts once."""
    try:
        lines = path.read_bytes().splitlines(keepends=True)
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}. Expected a run's metrics.jsonl.") from error
    records = {}
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
            if "skipped" in record:
                continue
            terms = {term: _number(value) for term, value in record["losses"].items()}
            records[int(record["step"])] = _number(record["loss"]), _number(record["lr"]), terms
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            if line.endswith(b"\n"):
                raise DataError(
                    f"{path}:{number}: expected a JSON object with step, lr, loss and losses. "
                    "Correct or remove the line."
                ) from error
            log.warning("%s:%d: skipped an unfinished last line.", path, number)
    return records


def _number(value: float | None) -> float:
    """Strict JSON has no NaN, and writers put null in its place."""
    return np.nan if value is None else float(value)
