"""A run's report: one HTML page with its scores, loss curves and pictures."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from html import escape
from pathlib import Path

import numpy as np

from jdet_ses.data.images import write_image
from jdet_ses.files import replacing
from jdet_ses.metrics.classification import ClassificationScore
from jdet_ses.metrics.detection import DetectionScore
from jdet_ses.reports.colours import TRUTH_COLOUR, class_colour, hex_colour
from jdet_ses.reports.plots import ap_chart, loss_curves, save_figure
from jdet_ses.reports.tables import ap_notes, ap_rows, format_score

_IMAGES = "report"

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 64rem; margin: 2rem auto; padding: 0 1rem }
img { max-width: 100% }
figure { margin: 1rem 0 }
table { border-collapse: collapse }
th, td { border-bottom: 1px solid #ddd; padding: .2rem .8rem; text-align: left }
.scores td, .scores th + th { text-align: right; font-variant-numeric: tabular-nums }
.scores tr:last-child { font-weight: bold }
.lines { white-space: pre-line }
.legend { display: flex; flex-wrap: wrap; gap: .2rem 1.2rem; list-style: none; padding: 0 }
.legend i { border: 1px solid #555; display: inline-block; height: .8em; width: .8em }
"""


def write_run_report(
    out: Path,
    *,
    title: str,
    facts: Mapping[str, str],
    curves: Mapping[str, Path],
    classification: ClassificationScore | None,
    detection: DetectionScore,
    class_names: Sequence[str],
    pictures: Mapping[str, np.ndarray],
) -> Path:
    """Write `out/report.html`, with its images in `out/report/`, and return the page's path.

    curves: each stage's metrics.jsonl. pictures: each scene as `draw_detections` drew it.
    class_names: the detector's, in its order, which decides the colours.
    """
    parts = [
        "<!DOCTYPE html>",
        '<html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(title)}</title><style>{_STYLE}</style></head>",
        f"<body><h1>{escape(title)}</h1>",
        f"<table>{_rows(facts.items())}</table>",
        *_classification(classification),
        *_detection(out, detection, class_names),
        *_training(out, curves),
        *_scenes(out, pictures, class_names),
        "</body></html>\n",
    ]
    page = out / "report.html"
    with replacing(page) as scratch:
        scratch.write_text("\n".join(parts), encoding="utf-8")
    return page


def _classification(score: ClassificationScore | None) -> Iterator[str]:
    if score is not None:
        yield f'<h2>Classification</h2><p class="lines">{escape(format_score(score))}</p>'


def _detection(out: Path, score: DetectionScore, class_names: Sequence[str]) -> Iterator[str]:
    heading, *rows = ap_rows(score)
    yield f"<h2>Detection</h2><p>Protocol: {escape(score.protocol)}</p>"
    cells = "".join(f"<th>{cell}</th>" for cell in heading)
    yield f'<table class="scores"><tr>{cells}</tr>{_rows(rows)}</table>'
    yield f"<p>{'<br>'.join(map(escape, ap_notes(score)))}</p>"
    source = f"{_IMAGES}/ap.png"
    save_figure(ap_chart(score, class_names), out / source)
    yield _figure(source, "AP by class")


def _training(out: Path, curves: Mapping[str, Path]) -> Iterator[str]:
    if curves:
        yield "<h2>Training</h2>"
    # Files are numbered because stages and scenes may have names that no file can.
    for number, (stage, metrics) in enumerate(curves.items(), 1):
        source = f"{_IMAGES}/loss-{number}.png"
        save_figure(loss_curves(metrics, stage), out / source)
        yield _figure(source, f"Loss and learning rate: {stage}")


def _scenes(
    out: Path, pictures: Mapping[str, np.ndarray], class_names: Sequence[str]
) -> Iterator[str]:
    if not pictures:
        return
    yield '<h2>Scenes</h2><ul class="legend">'
    legend = [(name, class_colour(label)) for label, name in enumerate(class_names)]
    for name, colour in [*legend, ("ground truth (thin)", TRUTH_COLOUR)]:
        yield f'<li><i style="background: {hex_colour(colour)}"></i> {escape(name)}</li>'
    yield "</ul>"
    for number, (scene, picture) in enumerate(pictures.items(), 1):
        source = f"{_IMAGES}/scene-{number}.jpg"
        write_image(out / source, picture)
        yield _figure(source, scene)


def _rows(rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(
        f"<tr><th>{escape(name)}</th>{''.join(f'<td>{escape(cell)}</td>' for cell in cells)}</tr>"
        for name, *cells in rows
    )


def _figure(source: str, caption: str) -> str:
    return (
        f'<figure><a href="{source}"><img src="{source}" alt="{escape(caption)}"></a>'
        f"<figcaption>{escape(caption)}</figcaption></figure>"
    )
