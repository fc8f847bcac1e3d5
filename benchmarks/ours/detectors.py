"""The detectors' weights, detections and inner values."""

import math

import numpy as np
from harness.task import Arrays, Task

from jdet_ses.engine.predict import Detector
from jdet_ses.engine.weights import load_strictly
from jdet_ses.layers.state import set_training
from jdet_ses.models.selection import Found
from jdet_ses.runtime import jt
from ours import models
from ours.variables import as_array

_CANDIDATES = 300  # in a tile of 1024 px
_PER_CLASS = "head.box.", "head.offsets.", "head.obliquity."


def draw_weights(config: list[str], inputs: str) -> Arrays:
    """Random weights that leave NMS a fixed number of candidates. Fresh ones would leave none."""
    weights, images = models.draw_weights(config), models.read_batch(inputs).images
    loaded, model = models.build(config, "fp32")
    classes = len(models.class_names(loaded))
    for name in weights:
        if name.startswith(_PER_CLASS):  # MMRotate's Gliding regresses once for all classes
            weights[name] = np.concatenate([np.split(weights[name], classes)[0]] * classes)
        elif name.startswith("fpn.output") or name == "fpn.extra.0.weight":
            weights[name] = weights[name] / 4  # so that the boxes stay near their anchors
    load_strictly(model.state_dict(), weights, "the drawn weights")
    set_training(model, False)
    with jt.no_grad():
        outputs = model(images)[1].logits
    wanted = round(_CANDIDATES * images[..., 0].size / 1024**2) + 30
    floor = loaded.model.min_score
    levels = outputs if loaded.model.kind == "s2anet" else [outputs]
    logits = np.concatenate([as_array(level).reshape(-1, level.shape[2]) for level in levels])
    means = logits.mean(axis=0)  # taken out, or one class would have every candidate
    if loaded.model.kind == "s2anet":
        shift = math.log(floor / (1 - floor)) - _bar(logits - means, wanted)
        weights["odm_class.output.bias"] += shift - means
    else:
        odds = np.exp((logits - means)[:, 1:] - (logits - means)[:, :1])
        # The factor on the background's odds at which each score falls to the floor.
        factors = odds / floor - odds.sum(axis=1, keepdims=True)
        weights["head.score.bias"] -= means
        weights["head.score.bias"][0] += math.log(_bar(factors, wanted))
    return weights


def _bar(values: np.ndarray, count: int) -> float:
    """A number that just `count` of the values exceed."""
    return float(np.sort(values, axis=None)[-count - 1 :][:2].mean())


def detection(config: list[str], weights: str, inputs: str, precision: str) -> Task:
    loaded, model = models.build(config, precision, weights)
    detector = Detector(model, loaded, models.class_names(loaded))
    images = models.read_batch(inputs).images

    def outputs(found: list[Found]) -> Arrays:
        polygons, scores, labels = map(np.concatenate, zip(*found, strict=True))
        joined = {"polygons": polygons, "scores": scores, "labels": labels}
        return joined | {"dtype": model.backbone.dtype}

    return Task(lambda: detector.run(images), outputs)


def inner_values(config: list[str], weights: str, inputs: str) -> Arrays:
    """The pyramid and the heads' outputs, in float32."""
    model, images = models.build(config, "fp32", weights)[1], models.read_batch(inputs).images
    with jt.no_grad():
        maps = model.backbone(images)
        levels = model.fpn(maps[1:] if model.kind == "s2anet" else maps)
        values = {f"level {index}": as_array(level) for index, level in enumerate(levels)}
        first, second = model(images)
    if model.kind == "gliding":
        heads = {name: as_array(var) for name, var in second._asdict().items()}
        return values | heads | {"proposals": as_array(first)}
    for name, stage in (("fam", first), ("odm", second)):
        for part in ("logits", "deltas"):
            values[f"{name} {part}"] = np.concatenate(list(map(as_array, getattr(stage, part))), 1)
    return values
