"""Batch norm whose variance survives a large mean."""

from dataclasses import dataclass

from jdet_ses.ops.checks import require_shape
from jdet_ses.runtime import jt
from jdet_ses.runtime.kernel import Output, absent, like
from jdet_ses.runtime.ranks import launch_over_ranks

EPSILON = 1e-5
MOMENTUM = 0.1

Statistics = tuple[jt.Var, jt.Var]  # the stored mean and variance, moved towards the batch's


@dataclass(frozen=True)
class Norm:
    """A batch norm's (C,) variables. Without `use_batch` it uses the stored mean and variance."""

    weight: jt.Var
    bias: jt.Var
    mean: jt.Var
    variance: jt.Var
    use_batch: bool

    def statistics_outputs(self) -> list[Output]:
        """The last outputs of a norm's kernel: the moments that it used, and `Statistics`."""
        return [((2, self.mean.numel()), "float32"), like(self.mean), like(self.variance)]


def batch_norm(
    x: jt.Var, norm: Norm, residual: jt.Var | None = None, relu: bool = False
) -> tuple[jt.Var, Statistics]:
    """Normalise (N, H, W, C). `residual` is added before the ReLU."""
    require_shape("x", x, None, None, None, norm.weight.numel())
    if residual is not None:
        require_shape("residual", residual, *x.shape)
    function = _BatchNorm()
    return function(x, norm.weight, norm.bias, residual, norm, relu), function.next_statistics


class _BatchNorm(jt.Function):
    next_statistics: Statistics

    def execute(
        self,
        x: jt.Var,
        weight: jt.Var,
        bias: jt.Var,
        residual: jt.Var | None,
        norm: Norm,
        relu: bool,
    ) -> jt.Var:
        self.has_residual, self.modes = residual is not None, (norm.use_batch, relu)
        self.sums = 2 * weight.numel() * norm.use_batch
        added = absent(4, str(x.dtype)) if residual is None else residual
        y, moments, next_mean, next_variance = launch_over_ranks(
            self.sums,
            "batch_norm.h",
            "batch_norm",
            [x, weight, bias, added, norm.mean, norm.variance],
            [like(x), *norm.statistics_outputs()],
            *self.modes,
            EPSILON,
            MOMENTUM,
        )
        self.saved = [x, weight, bias, added, moments]
        self.next_statistics = next_mean, next_variance
        return y

    def grad(self, dy: jt.Var) -> list[jt.Var | None]:
        outputs = [like(operand) for operand in self.saved[:4]]
        *gradients, dresidual = launch_over_ranks(
            self.sums,
            "batch_norm.h",
            "batch_norm_backward",
            [dy, *self.saved],
            outputs,
            *self.modes,
        )
        return [*gradients, dresidual if self.has_residual else None]
