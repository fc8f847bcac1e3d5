"""The SES layer after its projections, in float32. See `kernels/ses.h`.

γ's two batch norms are folded away first, exactly, so that the rest is one pass over tiles.
Queries are (N, H′, W′, C) and keys (N, H, W, C). Value channel c uses mask c % G. With `rounded`,
the factors of γ's products may be rounded to bfloat16.
"""

from collections.abc import Callable, Sequence

import numpy as np

from jdet_ses.ops.batch_norm import EPSILON, MOMENTUM, Norm, Statistics
from jdet_ses.ops.checks import require_shape
from jdet_ses.ops.windows import Windows
from jdet_ses.runtime import jt
from jdet_ses.runtime.arrays import to_var
from jdet_ses.runtime.kernel import Output, absent, launch, like
from jdet_ses.runtime.ranks import launch_over_ranks, own_share_of_total


def fold_first_norm(
    queries: jt.Var, keys: jt.Var, norm: Norm, windows: Windows
) -> tuple[Sequence[jt.Var], Statistics]:
    """New queries and keys whose differences are the normalised differences of the old."""
    _require_maps(queries, keys, windows, norm.weight.numel())
    fold = _FirstNorm()
    return fold(queries, keys, norm.weight, norm.bias, norm, windows), fold.next_statistics


def fold_second_norm(
    queries: jt.Var,
    keys: jt.Var,
    linear: jt.Var,
    norm: Norm,
    shift: jt.Var,
    windows: Windows,
    rounded: bool,
) -> tuple[jt.Var, Statistics]:
    """The (R, C + 1) map, bias last, that gives norm(linear(relu(query − key))).

    linear: (R, 1, 1, C). shift: (C,), the first norm's, which only steadies the sums.
    """
    _require_maps(queries, keys, windows, shift.numel())
    require_shape("linear", linear, norm.weight.numel(), 1, 1, shift.numel())
    fold = _SecondNorm()
    folded = fold(queries, keys, linear, norm.weight, norm.bias, (norm, shift, windows, rounded))
    return folded, fold.next_statistics


def embed(values: jt.Var, weight: jt.Var, bias: jt.Var, share: int) -> Sequence[jt.Var]:
    """The values and the (k², S·G) offsets whose average is ζ of the average and its mask.

    values: (N, H, W, S·G). weight: (G·S, 1, 1, S + k²), or with S rows if all masks share one map.
    """
    rows = share if bias.numel() == share else values.shape[3]
    require_shape("weight", weight, rows, 1, 1, None)
    require_shape("bias", bias, rows)
    return _Embed.apply(values, weight, bias, share)


def attend(
    queries: jt.Var,
    keys: jt.Var,
    values: jt.Var,
    offsets: jt.Var,
    gamma: Sequence[jt.Var],
    windows: Windows,
    rounded: bool,
) -> tuple[jt.Var, Callable[[], jt.Var]]:
    """Average the (N, H, W, M) values, plus each tap's (k², M) offsets, by their masks.

    gamma: its (R, C + 1) first map, its (G, 1, 1, R) second, and that one's bias. The masks are
    softmax(second · relu(first · relu(query − key))), which the bias does not change.
    Returns the (N, H′, W′, M) result, and a function that gives the (N, H′, W′, k²·G) masks.
    """
    first, second, bias = gamma
    (hidden, inputs), masks, (taps, width) = first.shape, bias.numel(), offsets.shape
    _require_maps(queries, keys, windows, inputs - 1)
    require_shape("values", values, *keys.shape[:3], width)
    require_shape("The windows", windows.sources, None, taps)
    require_shape("γ's second map", second, masks, 1, 1, hidden)
    if width % masks:
        raise ValueError(f"{width} channels do not divide among {masks} masks.")
    operands = [queries, keys, values, offsets, first, second, windows.sources]
    mask_output = ((*queries.shape[:3], taps * masks), "float32")
    result = _Attend.apply(bias, *operands, rounded)
    return result, lambda: _attend(operands, mask_output, rounded)[1]


def _require_maps(queries: jt.Var, keys: jt.Var, windows: Windows, channels: int) -> None:
    require_shape("keys", keys, None, *windows.map_size, channels)
    require_shape("queries", queries, keys.shape[0], *windows.output_size, channels)


def _attend(operands: Sequence[jt.Var], masks: Output, rounded: bool) -> list[jt.Var]:
    queries, _, values, *_ = operands
    result = ((*queries.shape[:3], values.shape[3]), "float32")
    return launch("ses.h", "ses_attend", operands, [result, masks], rounded)


class _FirstNorm(jt.Function):
    next_statistics: Statistics

    def execute(
        self,
        queries: jt.Var,
        keys: jt.Var,
        weight: jt.Var,
        bias: jt.Var,
        norm: Norm,
        windows: Windows,
    ) -> list[jt.Var]:
        self.sums = 2 * weight.numel() * norm.use_batch
        *folded, moments, mean, variance = launch_over_ranks(
            self.sums,
            "ses_first_norm.h",
            "fold_first_norm",
            [queries, keys, weight, bias, norm.mean, norm.variance, windows.sources],
            [like(queries), like(keys), *norm.statistics_outputs()],
            norm.use_batch,
            EPSILON,
            MOMENTUM,
        )
        tables = windows.sources, windows.starts, windows.readers
        self.saved, self.use_batch = [queries, keys, weight, moments, *tables], norm.use_batch
        self.inputs = [like(var) for var in (queries, keys, weight, bias)]
        self.next_statistics = mean, variance
        return folded

    def grad(self, dqueries: jt.Var, dkeys: jt.Var) -> list[jt.Var]:
        operands = [dqueries, dkeys, *self.saved]
        kernel = "fold_first_norm_backward"
        return launch_over_ranks(
            self.sums, "ses_first_norm.h", kernel, operands, self.inputs, self.use_batch
        )


class _SecondNorm(jt.Function):
    next_statistics: Statistics

    def execute(
        self,
        queries: jt.Var,
        keys: jt.Var,
        linear: jt.Var,
        weight: jt.Var,
        bias: jt.Var,
        constants: tuple[Norm, jt.Var, Windows, bool],
    ) -> jt.Var:
        norm, shift, windows, rounded = constants
        inputs, (outputs, _, _, channels) = [queries, keys, linear, weight, bias], linear.shape
        shapes = (outputs, channels + 1), (channels + 1, channels), (outputs, channels)
        folded, *kept, mean, variance = launch_over_ranks(
            (channels + 1) * channels * norm.use_batch,
            "ses_second_norm.h",
            "fold_second_norm",
            [*inputs, norm.mean, norm.variance, shift, windows.sources],
            [*((shape, "float32") for shape in shapes), *norm.statistics_outputs()],
            norm.use_batch,
            EPSILON,
            MOMENTUM,
            rounded,
        )
        self.saved, self.modes = [*inputs[:4], *kept, windows.sources], (norm.use_batch, rounded)
        self.inputs, self.next_statistics = list(map(like, inputs)), (mean, variance)
        return folded

    def grad(self, dfolded: jt.Var) -> list[jt.Var]:
        if self.modes[0]:  # every rank's relations moved the statistics
            dfolded = own_share_of_total(dfolded)
        operands, kernel = [dfolded, *self.saved], "fold_second_norm_backward"
        return launch("ses_second_norm.h", kernel, operands, self.inputs, *self.modes)


class _Embed(jt.Function):
    def execute(self, values: jt.Var, weight: jt.Var, bias: jt.Var, share: int) -> list[jt.Var]:
        self.inputs, self.share = [values, weight, bias], share
        outputs = [like(values), ((weight.shape[3] - share, values.shape[3]), "float32")]
        return launch("ses_embedding.h", f"embed<{share}>", self.inputs, outputs)

    def grad(self, dmixed: jt.Var, doffsets: jt.Var) -> list[jt.Var]:
        operands, outputs = [dmixed, doffsets, *self.inputs], list(map(like, self.inputs))
        return launch("ses_embedding.h", f"embed_backward<{self.share}>", operands, outputs)


class _Attend(jt.Function):
    def execute(self, bias: jt.Var, *arguments: jt.Var) -> jt.Var:
        *self.operands, self.rounded = arguments
        self.masks = bias.numel()
        return _attend(self.operands, like(absent(4, "float32")), self.rounded)[0]

    def grad(self, dy: jt.Var) -> list[jt.Var]:
        operands, outputs = [dy, *self.operands], list(map(like, self.operands[:-1]))
        gradients = launch("ses.h", "ses_attend_backward", operands, outputs, self.rounded)
        return [to_var(np.zeros(self.masks, np.float32)), *gradients]
