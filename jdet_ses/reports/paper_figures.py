"""The papers' figures: detections side by side, IoU against angle, and the anchors picked."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from jdet_ses.geometry.boxes import boxes_to_polygons
from jdet_ses.reports.colours import Colour, hex_colour
from jdet_ses.reports.lettering import add_legend

ASPECT_RATIOS = (1, 2, 3, 5, 10)

_PANEL_INCHES = 3.4
_RULE_COLOURS = ("#ff3b30", "#00b7ff", "#ffb000", "#d64dff")


@dataclass(frozen=True)
class Picks:
    """One object, and the anchors that each selection rule gives it, in the image's pixels."""

    caption: str
    image: np.ndarray
    polygon: np.ndarray  # (8,)
    candidates: np.ndarray  # (K,) rotated IoUs
    positives: Mapping[str, tuple[np.ndarray, np.ndarray]]  # by rule: (P, 8) polygons, (P,) IoUs


def side_by_side(
    title: str,
    pictures: Mapping[str, Mapping[str, np.ndarray]],
    legend: Mapping[str, Colour],
    note: str,
) -> Figure:
    """pictures: by model, then by view. Each model gets a row."""
    views = list(next(iter(pictures.values())))
    figure, grid = _panels(title, note, len(pictures), len(views))
    for panels, (model, shown) in zip(grid, pictures.items(), strict=True):
        panels[0].set_ylabel(model, parse_math=False)
        for axes, view in zip(panels, views, strict=True):
            _show(axes, shown[view])
    for axes, view in zip(grid[0], views, strict=True):
        axes.set_title(view, size=10, parse_math=False)
    if legend:
        lines = [Line2D([], [], color=hex_colour(colour), lw=3) for colour in legend.values()]
        add_legend(figure, lines, list(legend), loc="outside right center")
    return figure


def turned_iou(aspect_ratio: float, degrees: np.ndarray) -> np.ndarray:
    """The IoU of a box with itself, turned about its centre by each angle."""
    boxes = np.array([(0, 0, aspect_ratio, 1, angle) for angle in np.radians([0, *degrees])])
    outlines = shapely.polygons(boxes_to_polygons(boxes).reshape(-1, 4, 2))
    common = shapely.area(shapely.intersection(outlines[0], outlines[1:]))
    return common / (2 * aspect_ratio - common)


def iou_by_angle(title: str) -> Figure:
    figure = Figure(figsize=(6.4, 4.2), layout="constrained")
    axes = figure.subplots()
    degrees = np.linspace(0, 90, 181)
    for ratio in ASPECT_RATIOS:
        axes.plot(degrees, turned_iou(ratio, degrees), label=f"{ratio}:1")
    axes.axhline(0.5, color="grey", linestyle="--", linewidth=1, label="Fixed threshold")
    axes.set(xlabel="angle (degrees)", ylabel="IoU", xlim=(0, 90), ylim=(0, 1.02))
    axes.set_xticks(range(0, 91, 15))
    axes.set_title(title, parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.3)
    figure.legend(title="Aspect ratio", loc="outside right center", frameon=False)
    return figure


def anchor_picks(title: str, objects: Sequence[Picks], note: str) -> Figure:
    """A row for each object: its positives under each rule, then its candidates' IoUs."""
    figure, grid = _panels(title, note, len(objects), len(objects[0].positives) + 1)
    for (*panels, chart), picks in zip(grid, objects, strict=True):
        panels[0].set_ylabel(picks.caption, parse_math=False)
        corners = picks.polygon.reshape(4, 2)
        centre, reach = corners.mean(axis=0), 0.9 * np.ptp(corners, axis=0).max()
        ranks = np.arange(1, len(picks.candidates) + 1)
        chart.bar(ranks, np.sort(picks.candidates)[::-1], color="0.65")
        for index, (rule, (polygons, ious)) in enumerate(picks.positives.items()):
            axes, colour = panels[index], _RULE_COLOURS[index % len(_RULE_COLOURS)]
            _show(axes, picks.image)
            for outlines, edge, width in ((polygons, colour, 1), (picks.polygon, "lime", 2)):
                shapes = list(outlines.reshape(-1, 4, 2))
                axes.add_collection(PolyCollection(shapes, fc="none", ec=edge, lw=width))
            axes.set(xlim=centre[0] + (-reach, reach), ylim=centre[1] + (reach, -reach))
            axes.set_title(f"{rule}: {len(ious)} positive", size=10, parse_math=False)
            if len(ious):
                # The dashes are out of step, so that rules which agree all show.
                chart.axhline(ious.min(), color=colour, linestyle=(3 * index, (3, 6)), label=rule)
        chart.set(xlim=(0, len(ranks) + 1), ylim=(0, 1))
        chart.set(xlabel="candidates, best first", ylabel="rotated IoU")
        chart.set_title(f"{len(ranks)} candidates", size=10)
        chart.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        chart.spines[["top", "right"]].set_visible(False)
        if chart.lines:
            chart.legend(title="Lowest IoU picked", fontsize=8, title_fontsize=8, frameon=False)
    return figure


def _panels(title: str, note: str, rows: int, columns: int) -> tuple[Figure, np.ndarray]:
    width = max(_PANEL_INCHES * columns + 1, 8)
    figure = Figure(figsize=(width, _PANEL_INCHES * rows + 1), layout="constrained")
    figure.suptitle(title, parse_math=False)
    figure.supxlabel(textwrap.fill(note, int(13 * width)), size=9, parse_math=False)
    return figure, figure.subplots(rows, columns, squeeze=False)


def _show(axes: Axes, image: np.ndarray) -> None:
    axes.imshow(image, extent=(0, image.shape[1], image.shape[0], 0))
    axes.set(xticks=[], yticks=[], facecolor="black")
