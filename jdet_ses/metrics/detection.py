"""Mean average precision on whole scenes, by the rules of the DOTA devkit's Task 1."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, asdict, dataclass, field
from typing import Any

import numpy as np

from jdet_ses.metrics.diagnosis import Diagnosis, diagnose
from jdet_ses.metrics.pairing import Pairing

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
    unknown_classes: labelled classes that the model or the Task1 files lack. They score 0.
    diagnosis: why `map` is 0 or None, if it is.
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
    unknown_classes: list[str] = field(default_factory=list)
    diagnosis: Diagnosis | None = None

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


def score_pairing(pairing: Pairing) -> DetectionScore:
    counts = dict(zip(pairing.class_names, pairing.counts.tolist(), strict=True))
    envelopes = {threshold: precision_envelopes(pairing, threshold) for threshold in IOU_THRESHOLDS}

    def ap_at(*thresholds: float) -> dict[str, float | None]:
        return dict.fromkeys(counts) | {
            name: sum(_eleven_point_ap(envelopes[t][name], counts[name]) for t in thresholds)
            / len(thresholds)
            for name in envelopes[0.5]
        }

    ap, ap75, ap50_95 = ap_at(0.5), ap_at(0.75), ap_at(*IOU_THRESHOLDS)
    ap50_area = dict.fromkeys(counts) | {
        name: float(envelope.sum()) / counts[name] for name, envelope in envelopes[0.5].items()
    }
    return DetectionScore(
        map=_mean(ap),
        ap=ap,
        objects=counts,
        map75=_mean(ap75),
        ap75=ap75,
        map50_95=_mean(ap50_95),
        ap50_95=ap50_95,
        map50_area=_mean(ap50_area),
        ap50_area=ap50_area,
        unknown_classes=[name for name in pairing.unknown_classes if counts[name]],
        diagnosis=None if _mean(ap) else diagnose(pairing),
    )


def precision_envelopes(pairing: Pairing, threshold: float) -> dict[str, np.ndarray]:
    """By class with objects, each true detection's best precision at its recall or beyond."""
    true, false = pairing.verdicts(threshold)
    counted, envelopes = true | false, {}
    for label in np.flatnonzero(pairing.counts):
        rows = pairing.rows_by_class[label]
        # Precision peaks at true detections, so the other points of the curve do not matter.
        ranks = np.flatnonzero(true[rows][counted[rows]]) + 1
        precision = np.arange(1, len(ranks) + 1) / ranks
        envelopes[pairing.class_names[label]] = np.maximum.accumulate(precision[::-1])[::-1]
    return envelopes


def _mean(ap: Mapping[str, float | None]) -> float | None:
    defined = [value for value in ap.values() if value is not None]
    return sum(defined) / len(defined) if defined else None


def _eleven_point_ap(envelope: np.ndarray, objects: int) -> float:
    recall = np.arange(1, len(envelope) + 1) / objects
    return float(np.append(envelope, 0)[np.searchsorted(recall, _RECALL_LEVELS)].mean())
