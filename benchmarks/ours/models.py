"""Any config's training step and inference."""

from collections.abc import Callable
from dataclasses import replace
from itertools import count

import numpy as np
from harness.task import Arrays, Task, read_arrays

from jdet_ses.config.experiment import Config
from jdet_ses.config.loading import load_config
from jdet_ses.engine.build import Model, build_model
from jdet_ses.engine.optimizer import Optimizer
from jdet_ses.engine.predict import Trained
from jdet_ses.engine.step import train_step
from jdet_ses.layers import state
from jdet_ses.structures import Batch
from ours.variables import load_weights, varied_weights


def build(config: list[str], precision: str, weights: str | None = None) -> tuple[Config, Model]:
    """`config` is a name and its overrides."""
    loaded = load_config(config[0], config[1:])
    state.seed(0)
    model = build_model(loaded.model, len(class_names(loaded)), precision)
    if weights:
        load_weights(model, weights)
    return loaded, model


def class_names(config: Config) -> list[str]:
    return [f"class-{index}" for index in range(1000 if config.model.kind == "classifier" else 15)]


def read_batch(inputs: str) -> Batch:
    arrays = read_arrays(inputs)
    return Batch(arrays["images"], arrays["labels"], arrays.get("polygons"))


def draw_weights(config: list[str]) -> dict[str, np.ndarray]:
    weights = varied_weights(build(config, "fp32")[1])
    for name in weights:
        if name.endswith("bn3.weight"):  # or a ResNet with stored statistics grows at every block
            weights[name] = weights[name] / 2
    return weights


def training(config: list[str], weights: str, inputs: str, precision: str) -> Task:
    return Task(_stepper(config, weights, read_batch(inputs), precision))


def training_in_turns(config: list[str], rival: list[str], weights: str, inputs: str) -> Task:
    task = training(config, weights, inputs, "auto")
    return replace(task, rival=_stepper(rival, weights, read_batch(inputs), "auto"))


def classification(config: list[str], weights: str, inputs: str, precision: str) -> Task:
    loaded, model = build(config, precision, weights)
    trained, images = Trained(model, loaded, class_names(loaded)), read_batch(inputs).images
    return Task(lambda: {"logits": trained.run(images), "dtype": model.backbone.dtype})


def _stepper(config: list[str], weights: str, batch: Batch, precision: str) -> Callable[[], Arrays]:
    loaded, model = build(config, precision, weights)
    optimizer, steps = Optimizer(state.trainable(model), loaded.train, slow=()), count()

    def step() -> Arrays:
        outcome = train_step(model, optimizer, [batch], loaded.train.lr, next(steps))
        return outcome.values | {"dtype": model.backbone.dtype}

    return step
