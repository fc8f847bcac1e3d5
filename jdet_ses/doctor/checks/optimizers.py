"""Clipping and optimiser steps."""

import numpy as np

from jdet_ses.doctor.comparison import assert_close, randn, read
from jdet_ses.doctor.registry import check
from jdet_ses.ops.optimizers import clip_factor, optimizer_step, unless_skipped
from jdet_ses.runtime.arrays import to_var

SHAPES = [(3, 1, 1, 7), (19,)]


@check(clip=[None, 2, 500])
def clipping_by_the_global_norm(clip: float | None) -> None:
    gradients = [randn(np.random.default_rng(0), *shape) for shape in [(40, 3, 3, 7), (19,)]]
    factor, norm = read(*clip_factor(map(to_var, gradients), clip))
    expected = np.sqrt(sum((gradient.astype(float) ** 2).sum() for gradient in gradients))
    assert_close(norm, [expected], 1e-5)
    assert_close(factor, [min(1, (clip or np.inf) / expected)], 1e-5)


@check(kind=["sgd", "adamw"], shape=SHAPES)
def a_step_follows_the_textbook(kind: str, shape: tuple[int, ...]) -> None:
    rng, (factor, rate, decay, step) = np.random.default_rng(0), (0.5, 0.1, 0.2, 3)
    gradient, weight, first, second = (randn(rng, *shape) for _ in range(4))
    clipped, second = factor * gradient.astype(float), second**2
    numbers: tuple[float, ...]
    if kind == "sgd":
        state, numbers = [weight, first], (rate, decay, 0.9)
        velocity = 0.9 * first + clipped + decay * weight
        expected = [weight - rate * velocity, velocity]
    else:
        state, numbers = [weight, first, second], (rate, decay, 0.9, 0.99, step)
        mean, square = 0.9 * first + 0.1 * clipped, 0.99 * second + 0.01 * clipped**2
        direction = mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.99**step)) + 1e-8)
        expected = [weight * (1 - rate * decay) - rate * direction, mean, square]
    operands = to_var(gradient), to_var(np.array([factor], np.float32)), list(map(to_var, state))
    found = read(*optimizer_step(kind, *operands, *numbers))
    for actual, wanted in zip(found, expected, strict=True):
        assert_close(actual, wanted, 1e-5)


@check(loss=[1.0, np.inf], gradient=[1.0, np.nan])
def what_is_not_finite_skips_the_update(loss: float, gradient: float) -> None:
    before, moved = (randn(np.random.default_rng(seed), 19) for seed in (0, 1))
    gradients, losses = to_var(np.full(19, gradient, np.float32)), np.array([0, loss], np.float32)
    factor, _ = clip_factor([gradients], None, to_var(losses))
    old, sound = to_var(before), np.isfinite(loss + gradient)
    weight, _ = optimizer_step("sgd", gradients, factor, [old, old], 0.5, 0, 0)
    statistic, weight = read(unless_skipped(factor, old, to_var(moved)), weight)
    assert_close(statistic, moved if sound else before, 1e-6)
    assert_close(weight, before - 0.5 * sound, 1e-6)
