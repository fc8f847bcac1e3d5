"""Batch norm whose variance survives a large mean."""

from jdet_ses.ops.checks import require_shape
from jdet_ses.runtime import jt
from jdet_ses.runtime.kernel import absent, launch, like

EPSILON = 1e-5
MOMENTUM = 0.1


def batch_norm(
    x: jt.Var,
    weight: jt.Var,
    bias: jt.Var,
    mean: jt.Var,
    variance: jt.Var,
    *,
    use_batch: bool,
    residual: jt.Var | None = None,
    relu: bool = False,
) -> tuple[jt.Var, jt.Var, jt.Var]:
    """Normalise (N, H, W, C) by the batch's statistics, or else by the stored ones.

    `residual` is added before the ReLU. Returns the result, and the stored mean and variance
    moved towards the batch's.
    """
    require_shape("x", x, None, None, None, weight.numel())
    if residual is not None:
        require_shape("residual", residual, *x.shape)
    norm = _BatchNorm()
    y = norm(x, weight, bias, residual, mean, variance, (use_batch, relu))
    return y, *norm.next_statistics


class _BatchNorm(jt.Function):
    next_statistics: tuple[jt.Var, jt.Var]

    def execute(
        self,
        x: jt.Var,
        weight: jt.Var,
        bias: jt.Var,
        residual: jt.Var | None,
        mean: jt.Var,
        variance: jt.Var,
        modes: tuple[bool, bool],
    ) -> jt.Var:
        self.has_residual = residual is not None
        added = absent(4, str(x.dtype)) if residual is None else residual
        y, moments, next_mean, next_variance = launch(
            "batch_norm.h",
            "batch_norm",
            [x, weight, bias, added, mean, variance],
            [like(x), ((2, x.shape[3]), "float32"), like(mean), like(variance)],
            *modes,
            EPSILON,
            MOMENTUM,
        )
        self.saved, self.modes = [x, weight, bias, added, moments], modes
        self.next_statistics = next_mean, next_variance
        return y

    def grad(self, dy: jt.Var) -> list[jt.Var | None]:
        outputs = [like(operand) for operand in self.saved[:4]]
        *gradients, dresidual = launch(
            "batch_norm.h", "batch_norm_backward", [dy, *self.saved], outputs, *self.modes
        )
        return [*gradients, dresidual if self.has_residual else None]
