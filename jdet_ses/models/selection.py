"""From a dense head's scores and boxes to one image's detections."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jdet_ses.geometry.boxes import boxes_to_polygons
from jdet_ses.ops import rotated_nms

Found = tuple[np.ndarray, np.ndarray, np.ndarray]  # (K, 8) polygons, (K,) scores, (K,) labels


@dataclass(frozen=True)
class Selection:
    min_score: float
    nms_iou: float
    max_detections: int  # for each level before NMS, and for the image after it

    def __call__(self, logits: Sequence[np.ndarray], boxes: Sequence[np.ndarray]) -> Found:
        """Each level gives (A, classes) logits and (A, 5) boxes."""
        best = [self._best_locations(level) for level in logits]
        top_logits = np.concatenate([level[rows] for level, rows in zip(logits, best, strict=True)])
        top_boxes = np.concatenate([level[rows] for level, rows in zip(boxes, best, strict=True)])
        top_scores = np.exp(-np.logaddexp(0, -top_logits))
        rows, labels = np.nonzero(top_scores > self.min_score)
        scores, labels = top_scores[rows, labels], labels.astype(np.int32)
        kept = rotated_nms(top_boxes[rows], scores, self.nms_iou, labels)[: self.max_detections]
        return boxes_to_polygons(top_boxes[rows[kept]]), scores[kept], labels[kept]

    def _best_locations(self, logits: np.ndarray) -> np.ndarray:
        return np.argsort(-logits.max(axis=1), kind="stable")[: self.max_detections]
