"""SGD and AdamW over named parameters, and the learning rate as a function of progress."""

import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from jdet_ses.config.train import (
    AdamWConfig,
    CosineConfig,
    LinearConfig,
    SGDConfig,
    StepConfig,
    TrainConfig,
)
from jdet_ses.layers.state import assign
from jdet_ses.ops.optimizers import clip_factor, optimizer_step, unless_skipped
from jdet_ses.runtime import jt
from jdet_ses.runtime.arrays import to_var

_MOMENTS = {"sgd": ("velocity",), "adamw": ("mean", "square")}


def learning_rate(config: TrainConfig, step: int, steps: int) -> float:
    """The rate of the update that follows `step` finished ones, out of `steps`."""
    progress = step / steps
    match config.schedule:
        case CosineConfig():
            factor = (1 + math.cos(math.pi * progress)) / 2
        case StepConfig(drops=drops):
            factor = 0.1 ** sum(progress >= drop for drop in drops)
        case LinearConfig(cooldown=cooldown):
            factor = min(1, (1 - progress) / cooldown)
    if step < config.warmup_steps:
        factor *= config.warmup_from + (1 - config.warmup_from) * step / config.warmup_steps
    return config.lr * factor


class Optimizer:
    """`slow` names the parameters that learn at `backbone_lr_scale` times the rate."""

    def __init__(
        self, parameters: Mapping[str, jt.Var], config: TrainConfig, slow: Collection[str]
    ) -> None:
        self.parameters, self.config, self.slow = parameters, config, frozenset(slow)
        self._moment_names = _MOMENTS[config.optimizer.kind]
        self.moments = {
            f"{name}.{moment}": to_var(np.zeros(tuple(var.shape), np.float32))
            for name, var in parameters.items()
            for moment in self._moment_names
        }

    def update(
        self,
        gradients: Sequence[jt.Var],
        rate: float,
        step: int,
        losses: jt.Var | None = None,
        earlier: Sequence[tuple[jt.Var, jt.Var]] = (),
    ) -> jt.Var:
        """Queue the update after `step` earlier ones. Returns the gradients' unclipped norm.

        If that or any of `losses` is not finite, nothing changes, and each variable of `earlier`
        gets back the values that it is paired with.
        """
        factor, norm = clip_factor(gradients, self.config.clip, losses)
        for var, before in earlier:
            assign(var, unless_skipped(factor, before, var))
        for (name, weight), gradient in zip(self.parameters.items(), gradients, strict=True):
            state = [weight, *(self.moments[f"{name}.{key}"] for key in self._moment_names)]
            scale = self.config.backbone_lr_scale if name in self.slow else 1
            numbers = self._settings(name, rate * scale, step)
            updated = optimizer_step(self.config.optimizer.kind, gradient, factor, state, *numbers)
            for var, values in zip(state, updated, strict=True):
                assign(var, values)
        return norm

    def _settings(self, name: str, rate: float, step: int) -> tuple[float, ...]:
        match self.config.optimizer:
            case SGDConfig() as sgd if sgd.fast_biases and name.endswith("bias"):
                return 2 * rate, 0, sgd.momentum
            case SGDConfig() as sgd:
                return rate, sgd.weight_decay, sgd.momentum
            case AdamWConfig() as adamw:
                decay = adamw.weight_decay * (self.parameters[name].ndim > 1)
                return rate, decay, *adamw.betas, step + 1
