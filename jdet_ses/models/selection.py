"""From a head's scored shapes to each image's detections."""

from dataclasses import dataclass

import numpy as np

from jdet_ses.geometry.boxes import boxes_to_polygons, enclosing_boxes
from jdet_ses.models.dense import DensePredictions
from jdet_ses.ops import polygon_nms, rotated_nms
from jdet_ses.runtime import jt

Found = tuple[np.ndarray, np.ndarray, np.ndarray]  # (K, 8) polygons, (K,) scores, (K,) labels


@dataclass(frozen=True)
class Selection:
    """`upright_nms_iou` adds a first NMS within each class, on the enclosing upright boxes."""

    min_score: float
    nms_iou: float
    max_detections: int  # for the image, and for each level of a dense head before NMS
    upright_nms_iou: float | None = None
    nms_across_classes: bool = False

    def from_dense(self, predictions: DensePredictions) -> list[Found]:
        best = predictions.best(self.max_detections)
        jt.sync(list(best))
        found = []
        for logits, boxes in zip(*(var.numpy() for var in best), strict=True):
            scores = np.exp(-np.logaddexp(0, -logits))
            rows, labels = np.nonzero(scores > self.min_score)
            found.append(
                self.suppress(boxes_to_polygons(boxes[rows]), scores[rows, labels], labels)
            )
        return found

    def suppress(self, polygons: np.ndarray, scores: np.ndarray, labels: np.ndarray) -> Found:
        """The best of one image's candidates, which all score above `min_score`."""
        labels = labels.astype(np.int32)
        if self.upright_nms_iou is not None:
            kept = rotated_nms(enclosing_boxes(polygons), scores, self.upright_nms_iou, labels)
            polygons, scores, labels = self._first(kept, polygons, scores, labels)
        groups = None if self.nms_across_classes else labels
        kept = polygon_nms(polygons, scores, self.nms_iou, groups)
        return self._first(kept, polygons, scores, labels)

    def _first(
        self, kept: np.ndarray, polygons: np.ndarray, scores: np.ndarray, labels: np.ndarray
    ) -> Found:
        kept = kept[: self.max_detections]
        return polygons[kept], scores[kept], labels[kept]
