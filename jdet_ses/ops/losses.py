"""Summed float32 losses. `classes` is what `anchors.encode_targets` returns."""

from jdet_ses.ops.checks import require_shape
from jdet_ses.runtime import jt
from jdet_ses.runtime.kernel import launch, like

_SCALAR = ((1,), "float32")


def focal_loss(logits: jt.Var, classes: jt.Var, alpha: float) -> jt.Var:
    """Sigmoid focal loss with γ = 2 over (N, A, C) logits, leaving out ignored anchors."""
    require_shape("logits", logits, *classes.shape, None)
    return _Loss.apply(logits, "focal_loss", [classes], alpha)


def smooth_l1_loss(predicted: jt.Var, targets: jt.Var, classes: jt.Var, beta: float) -> jt.Var:
    """Smooth L1 over the (N, A, D) values of the anchors that have a class."""
    require_shape("predicted", predicted, *classes.shape, None)
    require_shape("targets", targets, *predicted.shape)
    return _Loss.apply(predicted, "smooth_l1_loss", [targets, classes], beta)


def cross_entropy(logits: jt.Var, labels: jt.Var, smoothing: float) -> jt.Var:
    """Softmax cross-entropy of (N, C) logits. A label out of range makes it NaN."""
    require_shape("logits", logits, labels.numel(), None)
    return _Loss.apply(logits, "cross_entropy", [labels], smoothing)


def count_positives(classes: jt.Var) -> jt.Var:
    """The sum over images of max(anchors that have a class, 1)."""
    return launch("losses.h", "count_positives", [classes], [_SCALAR])[0]


class _Loss(jt.Function):
    def execute(
        self, predicted: jt.Var, kernel: str, targets: list[jt.Var], parameter: float
    ) -> jt.Var:
        outputs = [_SCALAR, like(predicted)]
        loss, self.gradient = launch("losses.h", kernel, [predicted, *targets], outputs, parameter)
        return loss

    def grad(self, dloss: jt.Var) -> jt.Var:
        return self.gradient * dloss
