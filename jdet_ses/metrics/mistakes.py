"""What a detector gets wrong at one score threshold: its confusions, misses and false alarms."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from jdet_ses.metrics.confusion import Confusion
from jdet_ses.metrics.pairing import MIN_IOU, Pairing

WORST = 24  # misses, and as many false alarms

_NEAR = 0.1  # the IoU above which a detection is a loose one, rather than one of something else


@dataclass(frozen=True)
class Mistake:
    """A missed object, which has no score, or a false detection."""

    image: str
    class_name: str
    polygon: np.ndarray
    score: float | None
    reason: str

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"polygon": self.polygon.tolist()}


@dataclass(frozen=True)
class Review:
    """The detections that score at least `min_score`, judged at IoU 0.5.

    precision, recall: by class with objects. One without such a detection has no precision.
    """

    min_score: float
    precision: dict[str, float]
    recall: dict[str, float]
    confusion: Confusion
    misses: list[Mistake]
    false_alarms: list[Mistake]

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {
            "confusion": self.confusion.as_json(),
            "misses": [mistake.as_json() for mistake in self.misses],
            "false_alarms": [mistake.as_json() for mistake in self.false_alarms],
        }


def review(pairing: Pairing) -> Review:
    true, false = pairing.verdicts(MIN_IOU)
    min_score = _best_threshold(pairing, true, false)
    kept = pairing.scores >= min_score
    hits, alarms = np.flatnonzero(true & kept), np.flatnonzero(false & kept)
    missed = np.setdiff1d(np.flatnonzero(~pairing.difficult), pairing.matches[hits])
    swaps = _swaps(pairing, alarms, missed)

    found, objects, names = pairing.found.labels, pairing.objects.labels, pairing.class_names
    background = len(names)
    taken_for = np.full(len(objects), background)
    taken_for[pairing.matches[hits]] = found[hits]
    taken_for[list(swaps)] = found[list(swaps.values())]
    strays = np.setdiff1d(alarms, list(swaps.values()))
    counted = ~pairing.difficult
    right, wrong = (np.bincount(found[rows], minlength=len(names)) for rows in (hits, alarms))
    counts = pairing.counts
    return Review(
        min_score,
        {names[c]: right[c] / n for c, n in enumerate(right + wrong) if n and counts[c]},
        {names[c]: right[c] / n for c, n in enumerate(counts) if n},
        Confusion.of(
            names,
            np.append(objects[counted], np.full(len(strays), background)),
            np.append(taken_for[counted], found[strays]),
        ),
        _misses(pairing, missed, swaps, min_score),
        _false_alarms(pairing, alarms),
    )


def _best_threshold(pairing: Pairing, true: np.ndarray, false: np.ndarray) -> float:
    """The score of highest F1 over all classes. With nothing right, one detection an object."""
    scores, objects = pairing.scores, max(int(pairing.counts.sum()), 1)
    if not true.any():
        return float(scores[:objects][-1]) if len(scores) else 0.0
    f1 = 2 * np.cumsum(true) / (np.cumsum(true | false) + objects)
    f1[:-1][scores[:-1] == scores[1:]] = 0  # no threshold parts a tie
    return float(scores[f1.argmax()])


def _swaps(pairing: Pairing, alarms: np.ndarray, missed: np.ndarray) -> dict[int, int]:
    """For each missed object that a false detection of another class covers, the best such."""
    found, objects = pairing.found[alarms], pairing.objects[missed]
    matches, _ = found.closest(objects, MIN_IOU, same_class=False)
    rows = np.flatnonzero(matches >= 0)
    rows = rows[found.labels[rows] != objects.labels[matches[rows]]][::-1]
    return dict(zip(missed[matches[rows]].tolist(), alarms[rows].tolist(), strict=True))


def _misses(
    pairing: Pairing, missed: np.ndarray, swaps: dict[int, int], min_score: float
) -> list[Mistake]:
    """The worst are those that no detection of their class comes near, and of those the largest."""
    objects, names = pairing.objects[missed], pairing.class_names
    nearest, ious = objects.closest(pairing.found, _NEAR, same_class=True)
    areas = shapely.area(shapely.polygons(objects.polygons.reshape(-1, 4, 2)))
    order = np.lexsort((-areas, ious))
    mistakes = []
    for row in order[_varied(objects.labels[order], objects.images[order])]:
        if missed[row] in swaps:
            reason = f"taken for {names[pairing.found.labels[swaps[missed[row]]]]}"
        elif nearest[row] < 0:
            reason = "not detected"
        elif ious[row] <= MIN_IOU:
            reason = f"best IoU {ious[row]:.2f}"
        elif len(own := pairing.scores[pairing.matches == missed[row]]) and own[0] < min_score:
            reason = f"found only at score {own[0]:.2f}"
        else:
            reason = "its detection counts for a neighbour"
        image, name = pairing.image_names[objects.images[row]], names[objects.labels[row]]
        mistakes.append(Mistake(image, name, objects.polygons[row], None, reason))
    return mistakes


def _false_alarms(pairing: Pairing, alarms: np.ndarray) -> list[Mistake]:
    """The worst are the most confident."""
    rows = alarms[_varied(pairing.found.labels[alarms], pairing.found.images[alarms])]
    found, names = pairing.found[rows], pairing.class_names
    _, own_ious = found.closest(pairing.objects, _NEAR, same_class=True)
    covered, _ = found.closest(pairing.objects, MIN_IOU, same_class=False)
    mistakes = []
    for index, row in enumerate(rows):
        if own_ious[index] > MIN_IOU:
            reason = "a duplicate"
        elif covered[index] >= 0:
            reason = f"labelled as {names[pairing.objects.labels[covered[index]]]}"
        elif own_ious[index]:
            reason = f"best IoU {own_ious[index]:.2f}"
        else:
            reason = "no label of its class here"
        image, name = pairing.image_names[found.images[index]], names[found.labels[index]]
        score = float(pairing.scores[row])
        mistakes.append(Mistake(image, name, found.polygons[index], score, reason))
    return mistakes


def _varied(labels: np.ndarray, images: np.ndarray) -> np.ndarray:
    """`WORST` indices, early ones first, with classes taking turns, and images within a class."""
    order = np.argsort(_turns((labels << 32) + images), kind="stable")
    return order[np.argsort(_turns(labels[order]), kind="stable")][:WORST]


def _turns(keys: np.ndarray) -> np.ndarray:
    """How many times each key has come before."""
    order = np.argsort(keys, kind="stable")
    turns = np.empty(len(keys), int)
    turns[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return turns
