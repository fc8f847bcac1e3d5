"""Merging tiles' detections into scenes, by the DOTA devkit's rule."""

import numpy as np

from jdet_ses.ops import polygon_nms
from jdet_ses.structures import ClassDetections


def merge_scenes(found: ClassDetections, iou_threshold: float) -> ClassDetections:
    """Greedy polygon NMS within each scene, over one class's detections in scene coordinates."""
    scenes = np.unique(found.images, return_inverse=True)[1].astype(np.int32)
    kept = polygon_nms(found.polygons, found.scores, iou_threshold, scenes)
    kept = kept[np.argsort(scenes[kept], kind="stable")]
    return ClassDetections(found.images[kept], found.scores[kept], found.polygons[kept])
