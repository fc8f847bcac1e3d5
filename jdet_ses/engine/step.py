"""One optimiser step, for any model, on any number of ranks. It never waits for the device."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property

from jdet_ses.engine.build import Model
from jdet_ses.engine.optimizer import Optimizer
from jdet_ses.layers.norm import moving_statistics
from jdet_ses.layers.state import assign
from jdet_ses.ops.elementwise import add, as_vector
from jdet_ses.runtime import jt, ranks
from jdet_ses.structures import UNMATCHED, Batch

NORM = "gradient norm"


@dataclass
class Outcome:
    """A step's numbers, over all ranks. Reading one waits until the device has them."""

    _names: list[str]
    _numbers: jt.Var

    @cached_property
    def values(self) -> dict[str, float]:
        return dict(zip(self._names, self._numbers.numpy().tolist(), strict=True))

    @property
    def losses(self) -> dict[str, float]:
        return {name: value for name, value in self.values.items() if name not in (NORM, UNMATCHED)}

    @property
    def faults(self) -> list[str]:
        """What was not finite. If anything, the step changed no variable."""
        return [name for name, value in self.values.items() if not math.isfinite(value)]


def train_step(
    model: Model, optimizer: Optimizer, passes: Sequence[Batch], rate: float, step: int
) -> Outcome:
    """Queue the passes, accumulating their gradients, and then the update."""
    images = sum(map(_whole_size, passes))
    parameters = list(optimizer.parameters.values())
    statistics = _statistics_now(model)
    sums: list[jt.Var] = []  # the gradients, and last the losses
    for batch in passes:
        jt.sync_all()  # start the last pass now, so that only one pass's activations are alive
        with _holding(batch):
            share = _whole_size(batch) / images
            losses = {name: loss * share for name, loss in model.loss(batch).items()}
            objective = sum(loss for name, loss in losses.items() if name != UNMATCHED)
            found = jt.grad(objective, parameters, retain_graph=False)
        found.append(as_vector([loss.stop_grad() for loss in losses.values()]))
        sums = list(map(add, sums, found)) if sums else found
    *gradients, terms = map(ranks.total, sums)
    norm = optimizer.update(gradients, rate, step, terms, statistics)
    outcome = Outcome([*losses, NORM], as_vector([terms, norm]))
    del found, sums, gradients, statistics
    jt.sync_all()
    return outcome


def trial(model: Model, batch: Batch) -> Outcome:
    """The losses of a batch, with no variable changed."""
    statistics = _statistics_now(model)
    with jt.no_grad(), _holding(batch):
        losses = model.loss(batch)
        outcome = Outcome(list(losses), ranks.total(as_vector(list(losses.values()))))
    for var, before in statistics:
        assign(var, before)
    return outcome


def _statistics_now(model: Model) -> list[tuple[jt.Var, jt.Var]]:
    return [(var, var.detach()) for var in moving_statistics(model)]


def _holding(batch: Batch) -> AbstractContextManager[None]:
    return ranks.holding(ranks.Part(batch.others[0], len(batch.images) / _whole_size(batch)))


def _whole_size(batch: Batch) -> int:
    return len(batch.images) + sum(batch.others)
