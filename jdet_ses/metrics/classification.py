"""Top-k accuracy."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class ClassificationScore:
    """Top-1 and top-5 accuracy as fractions, over this many images."""

    top1: float
    top5: float
    images: int
    protocol: str

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


def top_k_hits(logits: np.ndarray, labels: np.ndarray, k: int) -> int:
    """How many rows of (N, C) logits rank their label, (N,), among the best k.

    Ties go against the label. A row with a NaN, or whose classes all tie, is a miss at any k, so
    a diverged or collapsed model scores 0.
    """
    own = np.take_along_axis(logits, labels[:, None], axis=1)
    rank = np.count_nonzero(logits >= own, axis=1)
    tied = (logits == own).all(axis=1) & (logits.shape[1] > 1)
    return int(np.count_nonzero((rank <= k) & ~tied & ~np.isnan(logits).any(axis=1)))
