import numpy as np
import pytest
import references as ref
from gradients import DTYPES, assert_close, check_op, randn

from jdet_ses.layers import state
from jdet_ses.layers.conv import Conv, conv_norm
from jdet_ses.layers.norm import BatchNorm, RandomizedNorm
from jdet_ses.ops.batch_norm import Norm, batch_norm
from jdet_ses.ops.conv import conv2d
from jdet_ses.ops.elementwise import add_noise, cast, fork
from jdet_ses.runtime import jt


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("channels", "filters", "size", "stride", "side"),
    [(3, 16, 7, 2, 13), (24, 37, 3, 1, 9), (32, 5, 3, 2, 8), (4, 2, 1, 1, 6), (17, 64, 1, 2, 7),
     (16, 16, 3, 2, 1)],
)  # fmt: skip
def test_conv(channels, filters, size, stride, side, dtype):
    rng = np.random.default_rng(0)
    x, weight = randn(rng, 2, side, side + 1, channels), randn(rng, filters, size, size, channels)
    check_op(
        lambda x, w: conv2d(x, w, stride=stride),
        lambda x, w: ref.conv(x, w, stride=stride),
        [x],
        [weight],
        dtype,
    )


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("size", [1, 3])
def test_conv_with_everything_fused(size, dtype):
    rng = np.random.default_rng(0)
    scale = rng.choice([-2, 0.5, 1], 21)  # exact in bfloat16, so that the same units are active
    check_op(
        lambda x, r, w, s, b: conv2d(x, w, b, scale=s, residual=r, relu=True),
        lambda x, r, w, s, b: ref.relu(ref.conv(x, w) * s + b + r),
        [randn(rng, 2, 7, 6, 12), randn(rng, 2, 7, 6, 21)],
        [randn(rng, 21, size, size, 12), scale, randn(rng, 21)],
        dtype,
    )


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("use_batch", [True, False])
@pytest.mark.parametrize(("channels", "relu"), [(31, True), (4, True), (2, False), (64, False)])
def test_batch_norm(channels, relu, use_batch, dtype):
    rng = np.random.default_rng(0)
    stored = [randn(rng, channels), 1 + randn(rng, channels) ** 2]

    def reference(x, residual, weight, bias):
        y = ref.batch_norm(x, weight, bias, *([] if use_batch else stored)) + residual
        return ref.relu(y) if relu else y

    def op(x, residual, weight, bias):
        statistics = (jt.array(array).stop_grad() for array in stored)
        return batch_norm(x, Norm(weight, bias, *statistics, use_batch), residual, relu)[0]

    maps = [randn(rng, 3, 23, 19, channels) for _ in range(2)]
    check_op(op, reference, maps, [randn(rng, channels), randn(rng, channels)], dtype)


def test_batch_norm_is_stable_under_a_large_mean():
    x = (100 + 0.1 * np.random.default_rng(0).standard_normal((8, 128, 128, 3))).astype(np.float32)
    x[0, 0, 0] = 90
    assert_close(BatchNorm(3)(jt.array(x)).numpy(), ref.batch_norm(x.astype(float), 1, 0), 1e-5)


def test_running_statistics_follow_the_batch_in_training_only():
    x, norm = 3 + 2 * randn(np.random.default_rng(0), 2, 3, 3, 5), BatchNorm(5)
    norm(jt.array(x))
    state.set_training(norm, False)
    y = norm(jt.array(x))
    mean, variance = 0.1 * x.mean((0, 1, 2)), 0.9 + 0.1 * x.var((0, 1, 2), ddof=1)
    assert_close(norm.running_mean.numpy(), mean, 1e-5)
    assert_close(norm.running_var.numpy(), variance, 1e-5)
    assert_close(y.numpy(), ref.batch_norm(x, 1, 0, mean, variance), 1e-5)


def test_a_folded_norm_equals_the_unfolded_one_and_still_learns():
    rng = np.random.default_rng(0)
    conv, norm = Conv(6, 9, 3, bias=None), BatchNorm(9)
    norm.stored = True
    stored = [randn(rng, 9), 1 + randn(rng, 9) ** 2]
    norm.running_mean, norm.running_var = (jt.array(array).stop_grad() for array in stored)

    def op(x, *parameters):
        conv.weight, norm.weight, norm.bias = parameters
        return conv_norm(conv, norm, x, relu=True)

    check_op(
        op,
        lambda x, w, scale, shift: ref.relu(ref.batch_norm(ref.conv(x, w), scale, shift, *stored)),
        [randn(rng, 2, 5, 5, 6)],
        [randn(rng, 9, 3, 3, 6), randn(rng, 9), randn(rng, 9)],
    )


def test_noise_is_gaussian_seeded_and_of_the_given_variance():
    zeros = jt.zeros((1, 333, 333, 3))
    noise, again, other = (add_noise(zeros, 0.04, seed).numpy().ravel() for seed in (1, 1, 2))
    np.testing.assert_array_equal(noise, again)
    assert abs(noise.mean()) < 2e-3
    assert noise.var() == pytest.approx(0.04, rel=0.01)
    assert (np.abs(noise) < 0.4).mean() == pytest.approx(0.9545, abs=2e-3)
    assert abs(np.corrcoef([noise[:-1], noise[1:], other[1:]]) - np.eye(3)).max() < 0.01


def test_rnm_normalises_each_branch_by_its_own_statistics():
    x = randn(np.random.default_rng(0), 4, 30, 30, 8)
    rnm, plain = RandomizedNorm(8, noise_variance=1.0), BatchNorm(8)
    state.assign(rnm.bias, np.full(8, 10, np.float32))  # keeps the ReLU out of the way
    clean, noisy = (y.numpy() for y in rnm.clean_and_noisy(jt.array(x)))
    assert_close(clean, plain(jt.array(x)).numpy() + 10, 1e-6)
    assert_close(noisy.std((0, 1, 2)), np.ones(8), 1e-4)
    assert np.corrcoef(clean.ravel(), noisy.ravel())[0, 1] == pytest.approx(0.5**0.5, abs=0.02)
    assert rnm.state_dict().keys() == plain.state_dict().keys()
    np.testing.assert_array_equal(rnm.running_var.numpy(), plain.running_var.numpy())
    state.set_training(rnm, False)
    assert rnm.clean_and_noisy(jt.array(x))[1] is None


@pytest.mark.parametrize("dtype", DTYPES)
def test_fork_sums_the_gradients_of_the_views_that_are_used(dtype):
    def op(x):
        first, _, third = fork(x, 3)
        return cast(first, "float32") * 2.0 + cast(third, "float32").sqr()

    check_op(op, lambda x: 2 * x + x**2, [randn(np.random.default_rng(0), 2, 3, 5, 7)], (), dtype)


def test_bfloat16_rounds_to_nearest_even_and_keeps_nan():
    values = np.array([1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-8 + 2**-20, np.inf, np.nan], np.float32)
    expected = [1, 1 + 2**-6, 1 + 2**-7, np.inf, np.nan]
    x = jt.array(np.resize(values, (1, 1, 1, 31)))  # 16 + 8 + 4 + 2 + 1 lanes
    rounded = cast(cast(x, "bfloat16"), "float32").numpy()
    np.testing.assert_array_equal(rounded, np.resize(expected, (1, 1, 1, 31)))
