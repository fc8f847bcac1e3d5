"""The SES layer's operations over k×k windows, whose borders are padded by reflection."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from jdet_ses.ops import tally
from jdet_ses.ops.checks import require_shape
from jdet_ses.runtime import jt
from jdet_ses.runtime.arrays import to_var
from jdet_ses.runtime.kernel import absent, launch, like


@dataclass(frozen=True)
class Windows:
    """Which cells of a map each window reads, and the inverse. See `kernels/window_taps.h`."""

    map_size: tuple[int, int]
    output_size: tuple[int, int]
    sources: jt.Var
    starts: jt.Var
    readers: jt.Var


@lru_cache(maxsize=32)
def windows_on(height: int, width: int, size: int, stride: int) -> Windows:
    """The size × size windows centred on every `stride`-th cell of a map."""
    rows, cols = (_reflected_taps(length, size, stride) for length in (height, width))
    sources = (rows[:, None, :, None] * width + cols[None, :, None, :]).reshape(-1, size * size)
    readers = np.column_stack(np.divmod(np.argsort(sources, axis=None, kind="stable"), size * size))
    starts = np.r_[0, np.bincount(sources.ravel(), minlength=height * width).cumsum()]
    tables = (to_var(table.astype(np.int32)) for table in (sources, starts, readers))
    return Windows((height, width), (len(rows), len(cols)), *tables)


def _reflected_taps(length: int, size: int, stride: int) -> np.ndarray:
    padded = np.pad(np.arange(length), size // 2, mode="reflect")  # folds as often as it must
    return np.lib.stride_tricks.sliding_window_view(padded, size)[::stride]


def window_difference(queries: jt.Var, keys: jt.Var, windows: Windows, dtype: str) -> jt.Var:
    """Each query minus the keys in its window: (N, H′, W′, R), (N, H, W, R) -> (N, H′W′, k², R)."""
    require_shape("keys", keys, None, *windows.map_size, None)
    require_shape("queries", queries, keys.shape[0], *windows.output_size, keys.shape[3])
    return _Difference.apply(queries, keys, windows, dtype)


def attend(
    logits: jt.Var, values: jt.Var, weight: jt.Var | None, bias: jt.Var | None, windows: Windows
) -> tuple[jt.Var, jt.Var]:
    """Turn logits into masks, average the values by them, and apply the embedding ζ, if given.

    logits: (N, H′W′, k², G). values: (N, H, W, G·S); channel c uses mask c // S.
    weight: (G·S, 1, 1, S + k²) and bias: (G·S,), or with S rows if all masks share one map.
    Returns the (N, H′, W′, G·S) result, and ζ's (N, H′W′, S + k², G) input, without a gradient:
    the averaged values, then the masks.
    """
    require_shape("logits", logits, values.shape[0], *windows.sources.shape, None)
    _, _, taps, masks = logits.shape
    share = values.shape[3] // masks
    require_shape("values", values, None, *windows.map_size, masks * share)
    tally.record(logits.numel() * share)
    if weight is None or bias is None:
        weight, bias = absent(4, "float32"), absent(1, "float32")
    else:
        require_shape("bias", bias, share if weight.shape[0] == share else masks * share)
        require_shape("weight", weight, bias.numel(), 1, 1, share + taps)
        tally.record(logits.numel() // taps * share * (share + taps))
    attention = _Attend()
    return attention(logits, values, weight, bias, windows), attention.features


class _Difference(jt.Function):
    def execute(self, queries: jt.Var, keys: jt.Var, windows: Windows, dtype: str) -> jt.Var:
        self.inputs, self.windows = [like(queries), like(keys)], windows
        output = ((keys.shape[0], *windows.sources.shape, keys.shape[3]), dtype)
        operands = [queries, keys, windows.sources]
        return launch("window_taps.h", "window_difference", operands, [output])[0]

    def grad(self, dy: jt.Var) -> list[jt.Var]:
        operands = [dy, self.windows.starts, self.windows.readers]
        return launch("window_taps.h", "window_difference_backward", operands, self.inputs)


class _Attend(jt.Function):
    def execute(
        self, logits: jt.Var, values: jt.Var, weight: jt.Var, bias: jt.Var, windows: Windows
    ) -> jt.Var:
        images, positions, taps, masks = logits.shape
        self.share, self.windows = values.shape[3] // masks, windows
        self.saved = [values, weight, bias]
        self.inputs = [like(operand) for operand in (logits, *self.saved)]
        result, self.features = launch(
            "ses.h",
            f"ses_attend<{self.share}>",
            [logits, *self.saved, windows.sources],
            [
                ((images, *windows.output_size, values.shape[3]), values.dtype),
                ((images, positions, self.share + taps, masks), values.dtype),
            ],
        )
        return result

    def grad(self, dy: jt.Var) -> list[jt.Var]:
        tables = [self.windows.sources, self.windows.starts, self.windows.readers]
        operands = [dy, self.features, *self.saved, *tables]
        return launch("ses.h", f"ses_attend_backward<{self.share}>", operands, self.inputs)
