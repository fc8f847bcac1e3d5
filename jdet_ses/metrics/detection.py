"""Mean average precision on whole scenes, by the rules of the DOTA devkit's Task 1."""

import logging
from collections.abc import Mapping
from dataclasses import KW_ONLY, asdict, dataclass
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from jdet_ses.data.detection_files import TILE_NAME
from jdet_ses.data.dota_labels import class_key, classes_of, order_classes
from jdet_ses.errors import DataError
from jdet_ses.metrics.matching import match_objects
from jdet_ses.structures import Annotations, ClassDetections

log = logging.getLogger(__name__)

PROTOCOL = "DOTA devkit Task 1: polygon IoU > 0.5, VOC07 11-point AP, difficult objects ignored"
IOU_THRESHOLDS = tuple(percent / 100 for percent in range(50, 100, 5))

# The devkit's doubles: 3 × 0.1 exceeds 0.3, so a recall of exactly 0.3 misses that level.
_RECALL_LEVELS = np.arange(11) * 0.1


@dataclass(frozen=True)
class DetectionScore:
    """AP by class, as fractions, and their mean.

    map, ap: the devkit's 11-point AP at IoU 0.5, which `protocol` describes.
    map75, ap75: the same at IoU 0.75.
    map50_95, ap50_95: the same, averaged over IoU 0.5, 0.55, …, 0.95.
    map50_area, ap50_area: the area under the precision envelope at IoU 0.5, as in VOC2010.
    objects: each class's count without the difficult ones. A class with none has no AP and stays
    out of the means.
    """

    map: float | None
    ap: dict[str, float | None]
    objects: dict[str, int]
    protocol: str = PROTOCOL
    _: KW_ONLY
    map75: float | None
    ap75: dict[str, float | None]
    map50_95: float | None
    ap50_95: dict[str, float | None]
    map50_area: float | None
    ap50_area: dict[str, float | None]

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


class _ClassScore(NamedTuple):
    ap50: float | None
    ap75: float | None
    ap50_95: float | None
    ap50_area: float | None


def score_detections(
    detections: Mapping[str, ClassDetections], truth: Mapping[str, Annotations]
) -> DetectionScore:
    """Score each class's detections against each image's labels.

    Classes pair up regardless of case and of spaces for hyphens, and keep the labels' spelling.
    """
    found = {class_key(name): detections[name] for name in order_classes(detections)}
    labelled = {class_key(name): name for name in classes_of(truth)}
    spellings = {class_key(name): name for name in detections} | labelled
    image_ids = {image: index for index, image in enumerate(truth)}
    found_on = {key: _image_ids(spellings[key], found[key], image_ids) for key in found}
    if missing := [name for key, name in labelled.items() if key not in found]:
        log.warning("No detections were given for these labelled classes: %s.", ", ".join(missing))

    scenes = truth.values()
    class_ids = {name: index for index, name in enumerate(order_classes(spellings.values()))}
    labels = np.array([class_ids[name] for scene in scenes for name in scene.names], int)
    images = np.repeat(np.arange(len(truth)), [len(scene.names) for scene in scenes])
    polygons = np.concatenate([np.empty((0, 8)), *(scene.polygons for scene in scenes)])
    difficult = np.concatenate([np.empty(0), *(scene.difficult for scene in scenes)]) != 0
    counts = np.bincount(labels[~difficult], minlength=len(class_ids))

    def class_score(name: str) -> _ClassScore:
        key, objects = class_key(name), labels == class_ids[name]
        if counts[class_ids[name]] == 0:
            return _ClassScore(None, None, None, None)
        if key not in found:
            return _ClassScore(0.0, 0.0, 0.0, 0.0)
        ranking = np.argsort(-found[key].scores, kind="stable")
        matches, ious = match_objects(
            found[key].polygons[ranking].astype(np.float64),
            found_on[key][ranking],
            polygons[objects],
            images[objects],
            min(IOU_THRESHOLDS),
        )
        return _score_matches(matches, ious, difficult[objects])

    scores = {name: class_score(name) for name in class_ids}
    ap = {name: score.ap50 for name, score in scores.items()}
    ap75 = {name: score.ap75 for name, score in scores.items()}
    ap50_95 = {name: score.ap50_95 for name, score in scores.items()}
    ap50_area = {name: score.ap50_area for name, score in scores.items()}
    return DetectionScore(
        map=_mean(ap),
        ap=ap,
        objects=dict(zip(class_ids, counts.tolist(), strict=True)),
        map75=_mean(ap75),
        ap75=ap75,
        map50_95=_mean(ap50_95),
        ap50_95=ap50_95,
        map50_area=_mean(ap50_area),
        ap50_area=ap50_area,
    )


def _mean(ap: Mapping[str, float | None]) -> float | None:
    defined = [value for value in ap.values() if value is not None]
    return sum(defined) / len(defined) if defined else None


def _score_matches(matches: np.ndarray, ious: np.ndarray, difficult: np.ndarray) -> _ClassScore:
    """Every AP of a class, from each detection's object (or -1) and IoU, best detection first."""
    count = int(np.count_nonzero(~difficult))
    precisions = {
        threshold: _precision_envelope(np.where(ious > threshold, matches, -1), difficult)
        for threshold in IOU_THRESHOLDS
    }
    ap = {threshold: _eleven_point_ap(curve, count) for threshold, curve in precisions.items()}
    return _ClassScore(
        ap50=ap[0.5],
        ap75=ap[0.75],
        ap50_95=sum(ap.values()) / len(ap),
        ap50_area=float(precisions[0.5].sum()) / count,
    )


def _precision_envelope(matches: np.ndarray, difficult: np.ndarray) -> np.ndarray:
    """For each true positive in turn, the best precision at its recall or beyond."""
    matches = matches[(matches < 0) | ~difficult[matches]]
    matched, first = np.unique(matches, return_index=True)
    # Precision peaks at true positives, so the other points of the curve do not matter.
    ranks = np.sort(first[matched >= 0]) + 1
    precision = np.arange(1, len(ranks) + 1) / ranks
    return np.maximum.accumulate(precision[::-1])[::-1]


def _eleven_point_ap(envelope: np.ndarray, objects: int) -> float:
    recall = np.arange(1, len(envelope) + 1) / objects
    return float(np.append(envelope, 0)[np.searchsorted(recall, _RECALL_LEVELS)].mean())


def _image_ids(class_name: str, found: ClassDetections, ids: Mapping[str, int]) -> np.ndarray:
    images = found.images.tolist()
    if unknown := sorted(set(images) - ids.keys()):
        image = unknown[0]
        others = f" (nor have {len(unknown) - 1} more)" if len(unknown) > 1 else ""
        raise DataError(
            f"There are {class_name} detections on {image!r}, which has no label file{others}. "
            f"{_remedy(image, ids)}"
        )
    return np.array([ids[image] for image in images], int)


def _remedy(image: str, labelled: Mapping[str, int]) -> str:
    if TILE_NAME.fullmatch(image):
        return "That looks like a tile's name: run `jdet-ses merge` first, and score its output."
    if image.rpartition(" ")[0] in labelled:
        return "Its lines seem to have an extra column: write `image score x1 y1 … x4 y4`."
    for name in labelled:
        if name.casefold() in (image.casefold(), PurePath(image).stem.casefold()):
            return f"Write it as {name!r}: in the label file's case, with no folder or extension."
    return (
        "Check that the labels are of the same split. An image without objects needs an empty "
        "label file."
    )
