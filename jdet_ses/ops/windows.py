"""The k×k windows of the SES layer, whose borders are padded by reflection."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from jdet_ses.runtime import jt
from jdet_ses.runtime.arrays import to_var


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
    readers = np.argsort(sources, axis=None, kind="stable") // (size * size)
    starts = np.r_[0, np.bincount(sources.ravel(), minlength=height * width).cumsum()]
    tables = (to_var(table.astype(np.int32)) for table in (sources, starts, readers))
    return Windows((height, width), (len(rows), len(cols)), *tables)


def _reflected_taps(length: int, size: int, stride: int) -> np.ndarray:
    padded = np.pad(np.arange(length), size // 2, mode="reflect")  # folds as often as it must
    return np.lib.stride_tricks.sliding_window_view(padded, size)[::stride]
