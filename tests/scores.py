"""Scores detections as `score` does, from memory."""

from jdet_ses.metrics.detection import score_pairing
from jdet_ses.metrics.pairing import pair_up


def score_detections(detections, truth):
    return score_pairing(pair_up(detections, truth))
