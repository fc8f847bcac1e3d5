"""A RetinaNet's matching of anchors to objects, alone."""

from harness.task import Task, read_arrays

from jdet_ses.config.loading import load_config
from jdet_ses.engine.build import build_assigner
from jdet_ses.models.anchors import pyramid_anchors
from jdet_ses.models.retinanet import STRIDES
from ours.variables import finished, resident


def matching(config: str, inputs: str, side: int) -> Task:
    model = load_config(config).model
    assigner, boxes = build_assigner(model.assigner), resident(read_arrays(inputs)["boxes"])
    (anchors,) = finished([pyramid_anchors(side, side, STRIDES, model.anchors.shapes)])
    return Task(
        lambda: finished([assigner(anchors, boxes)]), lambda got: {"matches": got[0].numpy()}
    )
