"""Batch norm, and SES-Net's randomized normalization (RNM)."""

import numpy as np

from jdet_ses.layers import state
from jdet_ses.ops.batch_norm import EPSILON, Norm, Statistics, batch_norm
from jdet_ses.ops.elementwise import add_noise, fork
from jdet_ses.runtime import jt


class BatchNorm(jt.Module):
    """Setting `stored` makes it use its running statistics in training too."""

    def __init__(self, channels: int) -> None:
        self.weight = state.parameter(np.ones(channels))
        self.bias = state.parameter(np.zeros(channels))
        self.running_mean = state.parameter(np.zeros(channels)).stop_grad()
        self.running_var = state.parameter(np.ones(channels)).stop_grad()
        self.stored = False
        self.fixed_affine: tuple[jt.Var, jt.Var] | None = None

    @property
    def uses_batch(self) -> bool:
        return self.is_training() and not self.stored

    def execute(
        self, x: jt.Var, residual: jt.Var | None = None, relu: bool = False, track: bool = True
    ) -> jt.Var:
        """relu(norm(x) + residual). `track` lets the batch update the running statistics."""
        y, statistics = batch_norm(x, self.variables(), residual, relu)
        if track:
            self.track(statistics)
        return y

    def variables(self) -> Norm:
        return Norm(self.weight, self.bias, self.running_mean, self.running_var, self.uses_batch)

    def track(self, statistics: Statistics) -> None:
        if self.uses_batch:
            self.running_mean.assign(statistics[0])
            self.running_var.assign(statistics[1])

    def as_affine(self) -> tuple[jt.Var, jt.Var]:
        """The scale and shift that the stored statistics amount to."""
        scale = self.weight / (self.running_var + EPSILON).sqrt()
        return scale, self.bias - self.running_mean * scale


class RandomizedNorm(BatchNorm):
    """RNM and its ReLU. It has a batch norm's variables, and at inference it is one."""

    def __init__(self, channels: int, noise_variance: float) -> None:
        super().__init__(channels)
        self.noise_variance = noise_variance

    def clean_and_noisy(self, x: jt.Var) -> tuple[jt.Var, jt.Var | None]:
        """ReLU(BN(x)), and in training ReLU(BN(x + noise)), each by its own batch statistics."""
        if not (self.uses_batch and self.noise_variance):
            return self(x, relu=True), None
        clean, noisy = fork(x)
        noisy = add_noise(noisy, self.noise_variance, state.next_seed())
        return self(clean, relu=True), self(noisy, relu=True, track=False)


def use_stored_statistics(module: jt.Module, stored: bool = True) -> None:
    for part in module.modules():
        if isinstance(part, BatchNorm):
            part.stored = stored


def moving_statistics(module: jt.Module) -> list[jt.Var]:
    """The running means and variances that a forward pass changes."""
    norms = [part for part in module.modules() if isinstance(part, BatchNorm) and part.uses_batch]
    return [var for norm in norms for var in (norm.running_mean, norm.running_var)]
