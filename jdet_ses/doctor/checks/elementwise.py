"""Casts, sums, joins and noise."""

import numpy as np

from jdet_ses.doctor.comparison import (
    assert_close,
    assert_equal,
    assert_within,
    check_op,
    randn,
    read,
    require,
)
from jdet_ses.doctor.registry import DTYPES, check
from jdet_ses.ops.elementwise import add_noise, cast, fork, join, regroup, split, standardize
from jdet_ses.runtime import jt
from jdet_ses.runtime.arrays import to_var


@check()
def bfloat16_rounds_to_nearest_even_and_keeps_nan() -> None:
    values = np.array([1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-8 + 2**-20, np.inf, np.nan], np.float32)
    expected = [1, 1 + 2**-6, 1 + 2**-7, np.inf, np.nan]
    x = jt.array(np.resize(values, (1, 1, 1, 31)))  # 16 + 8 + 4 + 2 + 1 lanes
    (rounded,) = read(cast(cast(x, "bfloat16"), "float32"))
    np.testing.assert_array_equal(rounded, np.resize(expected, (1, 1, 1, 31)))


@check(dtype=DTYPES)
def standardizing(dtype: str) -> None:
    pixels = np.random.default_rng(0).integers(0, 256, (2, 5, 7, 3), np.uint8)
    mean, deviation = np.array([[124, 116, 104], [58, 57, 60]], np.float32)
    result = standardize(to_var(pixels), to_var(mean), to_var(deviation), dtype)
    (found,) = read(cast(result, "float32"))
    assert_close(found, (pixels - mean) / deviation, 1e-6 if dtype == "float32" else 2**-8)


@check(dtype=DTYPES)
def fork_sums_the_gradients_of_the_views_that_are_used(dtype: str) -> None:
    def op(x: jt.Var) -> jt.Var:
        first, _, third = fork(x, 3)
        return cast(first, "float32") * 2.0 + cast(third, "float32").sqr()

    check_op(op, lambda x: 2 * x + x**2, [randn(np.random.default_rng(0), 2, 3, 5, 7)], (), dtype)


@check(dtype=DTYPES)
def joining(dtype: str) -> None:
    parts = [randn(np.random.default_rng(0), 2, length, 3) for length in (6000, 7, 1)]
    check_op(lambda *x: join(x), lambda *x: np.concatenate(x, 1), parts, dtype=dtype)


@check(dtype=DTYPES)
def regrouping_channels(dtype: str) -> None:
    check_op(
        lambda x: regroup(x, 3, "float32"),
        lambda x: x.reshape(2, 4, 5, 3, 8).swapaxes(3, 4).reshape(x.shape),
        [randn(np.random.default_rng(0), 2, 4, 5, 24)],
        dtype=dtype,
    )


@check(widths=[(24,), (24, 37), (24, 5, 18)], dtype=DTYPES)
def splitting_channels(widths: tuple[int, ...], dtype: str) -> None:
    def op(x: jt.Var) -> jt.Var:
        return join([part.reshape(40, -1, 1) for part in split(x, widths, 3)]).reshape(x.shape)

    def reference(x: np.ndarray) -> np.ndarray:
        first = x[..., :24].reshape(2, 4, 5, 3, 8).swapaxes(3, 4).reshape(2, 4, 5, 24)
        return np.concatenate([first, x[..., 24:]], axis=3)

    check_op(op, reference, [randn(np.random.default_rng(0), 2, 4, 5, sum(widths))], dtype=dtype)


@check()
def noise_is_gaussian_seeded_and_of_the_given_variance() -> None:
    zeros = to_var(np.zeros((1, 333, 333, 3), np.float32))
    noise, again, other = map(np.ravel, read(*(add_noise(zeros, 0.04, seed) for seed in (1, 1, 2))))
    assert_equal(noise, again)
    assert_within([noise.mean(), (np.abs(noise) < 0.4).mean()], [0, 0.9545], 2e-3)
    assert_close(noise.var(), 0.04, 0.01)
    correlations = np.corrcoef([noise[:-1], noise[1:], other[1:]])
    require(abs(correlations - np.eye(3)).max() < 0.01, "neighbours and seeds are uncorrelated")
