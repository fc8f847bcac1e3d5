"""One optimiser step, for any model."""

from collections.abc import Sequence

from jdet_ses.engine.build import Model
from jdet_ses.engine.optimizer import Optimizer
from jdet_ses.ops.elementwise import add
from jdet_ses.runtime import jt
from jdet_ses.structures import UNMATCHED, Batch


def train_step(
    model: Model, optimizer: Optimizer, passes: Sequence[Batch], rate: float, step: int
) -> tuple[dict[str, float], float]:
    """Accumulate the passes' gradients and update. Returns the loss terms and the gradient norm."""
    images = sum(len(batch.images) for batch in passes)
    parameters = list(optimizer.parameters.values())
    gradients: list[jt.Var] = []
    terms: list[tuple[str, jt.Var]] = []
    for batch in passes:
        jt.sync_all()  # run the last pass now, so that only one pass's activations are alive
        share = len(batch.images) / images
        losses = {name: loss * share for name, loss in model.loss(batch).items()}
        total = sum(loss for name, loss in losses.items() if name != UNMATCHED)
        found = jt.grad(total, parameters, retain_graph=False)
        gradients = list(map(add, gradients, found)) if gradients else found
        terms += [(name, loss.stop_grad()) for name, loss in losses.items()]
    norm = optimizer.update(gradients, rate, step)
    del found, gradients
    jt.sync_all()
    totals: dict[str, float] = {}
    for name, loss in terms:
        totals[name] = totals.get(name, 0) + loss.item()
    return totals, norm.item()
