"""Top-k accuracy."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jdet_ses.metrics.confusion import Confusion


@dataclass(frozen=True)
class ClassificationScore:
    """Top-1 and top-5 accuracy as fractions, over this many images."""

    top1: float
    top5: float
    images: int
    protocol: str
    confusion: Confusion = field(compare=False, repr=False)

    def as_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "confusion"}


def outcomes_of(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """From (N, C) logits and (N,) labels, (N, 3): the label, the predicted class, the label's rank.

    The best rank is 1, and ties go against the label. A row with a NaN, or whose classes all tie,
    is a miss at any k, so a diverged or collapsed model scores 0.
    """
    own = np.take_along_axis(logits, labels[:, None], axis=1)
    tied = (logits == own).all(axis=1) & (logits.shape[1] > 1)
    ranks = np.count_nonzero(logits >= own, axis=1)
    ranks[tied | np.isnan(logits).any(axis=1)] = np.iinfo(np.int32).max
    rivals = logits.copy()
    np.put_along_axis(rivals, labels[:, None], -np.inf, axis=1)
    return np.column_stack([labels, np.where(ranks == 1, labels, rivals.argmax(axis=1)), ranks])


def score_outcomes(
    outcomes: np.ndarray, class_names: tuple[str, ...], protocol: str
) -> ClassificationScore:
    """The rows of `outcomes_of`, in any order."""
    labels, predicted, ranks = outcomes.T
    top1, top5 = (float(np.mean(ranks <= k)) for k in (1, 5))
    confusion = Confusion.of(class_names, labels, predicted)
    return ClassificationScore(top1, top5, len(outcomes), protocol, confusion)
