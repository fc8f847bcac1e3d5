"""Summed float32 losses. `classes` is what `Coder.encode` returns."""

from jdet_ses.ops.checks import require_shape
from jdet_ses.runtime import jt, ranks
from jdet_ses.runtime.kernel import SCALAR, launch, like


def focal_loss(logits: jt.Var, classes: jt.Var, alpha: float) -> jt.Var:
    """Sigmoid focal loss with γ = 2 over (N, A, C) logits, leaving out ignored anchors."""
    require_shape("logits", logits, *classes.shape, None)
    return _Loss.apply(logits, "sigmoid_loss", [classes], (alpha, 1 - alpha, True))


def binary_cross_entropy(logits: jt.Var, classes: jt.Var) -> jt.Var:
    """Sigmoid cross-entropy over (N, A, C) logits, leaving out ignored anchors."""
    require_shape("logits", logits, *classes.shape, None)
    return _Loss.apply(logits, "sigmoid_loss", [classes], (1, 1, False))


def smooth_l1_loss(predicted: jt.Var, targets: jt.Var, classes: jt.Var, beta: float) -> jt.Var:
    """Smooth L1 over the (N, A, D) values of the anchors that have a class."""
    require_shape("predicted", predicted, *classes.shape, None)
    require_shape("targets", targets, *predicted.shape)
    return _Loss.apply(predicted, "smooth_l1_loss", [targets, classes], (beta,))


def cross_entropy(logits: jt.Var, labels: jt.Var, smoothing: float = 0, first: int = 0) -> jt.Var:
    """Softmax cross-entropy of (N, S, C) logits and (N, S) labels.

    Logit 0 has the label `first`. A lower label is ignored, and one too high makes the loss NaN.
    """
    require_shape("logits", logits, *labels.shape, None)
    return _Loss.apply(logits, "cross_entropy", [labels], (smoothing, first))


def count_positives(classes: jt.Var) -> jt.Var:
    """The sum over the whole batch's images of max(anchors that have a class, 1)."""
    return ranks.over_batch(launch("losses.h", "count_positives", [classes], [SCALAR])[0])


class _Loss(jt.Function):
    def execute(
        self, predicted: jt.Var, kernel: str, targets: list[jt.Var], numbers: tuple[float, ...]
    ) -> jt.Var:
        outputs = [SCALAR, like(predicted)]
        loss, self.gradient = launch("losses.h", kernel, [predicted, *targets], outputs, *numbers)
        return loss

    def grad(self, dloss: jt.Var) -> list[jt.Var]:
        return launch("elementwise.h", "scale", [self.gradient, dloss], [like(self.gradient)])
