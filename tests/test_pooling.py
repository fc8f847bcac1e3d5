import numpy as np
import pytest
import references as ref
from gradients import DTYPES, check_op, randn

from jdet_ses.ops.pooling import channel_max, global_average, max_pool, upsample
from jdet_ses.runtime import jt


def distinct(*shape):
    """No ties within an image, and exact in bfloat16."""
    rng, count = np.random.default_rng(0), shape[1] * shape[2]
    ranks = rng.random((shape[0], count, shape[3])).argsort(1).reshape(shape)
    return ranks - count // 2.0


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("window", "side"), [((3, 2, 1), 8), ((2, 2, 0), 8), ((2, 2, 0), 2)])
def test_max_pool(window, side, dtype):
    check_op(
        lambda x: max_pool(x, *window),
        lambda x: ref.windows(x, *window, constant_values=-np.inf).max((3, 4)),
        [distinct(2, side, side + 1, 19)],
        dtype=dtype,
    )


def test_a_tied_maximum_passes_its_gradient_once():
    x = jt.zeros((1, 2, 2, 8))
    for pooled in (max_pool(x, 2, 2), channel_max(x, 8)):
        assert jt.grad(pooled.sum(), x).numpy().sum() == pooled.numel()


@pytest.mark.parametrize("dtype", DTYPES)
def test_channel_max(dtype):
    check_op(
        lambda x: channel_max(x, 8),
        lambda x: x.reshape(2, 3, 5, 3, 8).max(-1),
        [np.random.default_rng(0).random((2, 3, 5, 24)).argsort(-1)],
        dtype=dtype,
    )


@pytest.mark.parametrize("dtype", DTYPES)
def test_global_average(dtype):
    x = randn(np.random.default_rng(0), 3, 5, 4, 21)
    check_op(global_average, lambda x: x.mean((1, 2), keepdims=True), [x], dtype=dtype)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("height", "width"), [(6, 8), (5, 9)])
def test_upsample(height, width, dtype):
    rows, cols = np.minimum(np.arange(height) // 2, 2), np.minimum(np.arange(width) // 2, 3)
    check_op(
        lambda x: upsample(x, height, width),
        lambda x: x[:, rows][:, :, cols],
        [randn(np.random.default_rng(0), 2, 3, 4, 21)],
        dtype=dtype,
    )
