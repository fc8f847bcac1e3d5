"""Convolution and batch norm."""

import numpy as np

from jdet_ses.doctor import references as ref
from jdet_ses.doctor.comparison import assert_close, check_op, randn, read
from jdet_ses.doctor.registry import DTYPES, check
from jdet_ses.ops.batch_norm import Norm, batch_norm
from jdet_ses.ops.conv import conv2d
from jdet_ses.runtime import jt
from jdet_ses.runtime.arrays import to_var

# channels, filters, window, stride, the map's height
CONVS = [
    (3, 16, 7, 2, 13), (24, 37, 3, 1, 9), (32, 5, 3, 2, 8), (4, 2, 1, 1, 6), (17, 64, 1, 2, 7),
    (16, 16, 3, 2, 1),
]  # fmt: skip


@check(case=CONVS, dtype=DTYPES)
def conv(case: tuple[int, ...], dtype: str) -> None:
    rng, (channels, filters, size, stride, side) = np.random.default_rng(0), case
    x, weight = randn(rng, 2, side, side + 1, channels), randn(rng, filters, size, size, channels)
    check_op(
        lambda x, w: conv2d(x, w, stride=stride),
        lambda x, w: ref.conv(x, w, stride=stride),
        [x],
        [weight],
        dtype,
    )


@check(size=[(1, 1), (4, 1), (1, 4), (2, 2)], dtype=DTYPES)
def conv_with_a_stride_on_the_narrowest_maps(size: tuple[int, int], dtype: str) -> None:
    """As at the top of a small tile's pyramid."""
    rng = np.random.default_rng(0)
    check_op(
        lambda x, weight: conv2d(x, weight, stride=2),
        lambda x, weight: ref.conv(x, weight, 0, 2),
        [randn(rng, 2, *size, 32)],
        [randn(rng, 32, 3, 3, 32)],
        dtype=dtype,
    )


@check(size=[1, 3], dtype=DTYPES)
def conv_with_everything_fused(size: int, dtype: str) -> None:
    """Every sum is exact in bfloat16 and none is 0, so rounding cannot switch a unit on or off."""
    rng = np.random.default_rng(0)
    x, residual, weight = (
        rng.integers(-1, 2, shape) for shape in [(2, 7, 6, 12), (2, 7, 6, 21), (21, size, size, 12)]
    )
    check_op(
        lambda x, r, w, s, b: conv2d(x, w, b, scale=s, residual=r, relu=True),
        lambda x, r, w, s, b: ref.relu(ref.conv(x, w) * s + b + r),
        [x, residual],
        [weight, rng.choice([-2, 0.5, 1], 21), rng.integers(-3, 3, 21) + 0.25],
        dtype,
    )


@check(case=[(31, True), (4, True), (2, False), (64, False)], use_batch=[True, False], dtype=DTYPES)
def batch_norm_with_a_residual(case: tuple[int, bool], use_batch: bool, dtype: str) -> None:
    rng, (channels, relu) = np.random.default_rng(0), case
    mean, variance = randn(rng, channels), 1 + randn(rng, channels) ** 2

    def reference(x: ref.Array, added: ref.Array, weight: ref.Array, bias: ref.Array) -> ref.Array:
        y = ref.batch_norm(x, weight, bias, *([] if use_batch else [mean, variance])) + added
        return ref.relu(y) if relu else y

    def op(x: jt.Var, added: jt.Var, weight: jt.Var, bias: jt.Var) -> jt.Var:
        norm = Norm(weight, bias, to_var(mean), to_var(variance), use_batch)
        return batch_norm(x, norm, added, relu)[0]

    maps = [randn(rng, 3, 23, 19, channels) for _ in range(2)]
    check_op(op, reference, maps, [randn(rng, channels), randn(rng, channels)], dtype)


@check()
def batch_norm_and_its_statistics_under_a_large_mean() -> None:
    x = (100 + 0.1 * np.random.default_rng(0).standard_normal((8, 128, 128, 3))).astype(np.float32)
    x[0, 0, 0] = 90
    ones, zeros = to_var(np.ones(3, np.float32)), to_var(np.zeros(3, np.float32))
    y, statistics = batch_norm(to_var(x), Norm(ones, zeros, zeros, zeros, True))
    y, mean, variance = read(y, *statistics)
    flat = x.reshape(-1, 3).astype(float)
    assert_close(y, ref.batch_norm(x.astype(float), 1, 0), 1e-5)
    assert_close(mean, 0.1 * flat.mean(0), 1e-5)
    assert_close(variance, 0.1 * flat.var(0, ddof=1), 1e-4)
