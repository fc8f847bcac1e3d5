import numpy as np
import pytest

from jdet_ses.doctor import references as ref
from jdet_ses.doctor.comparison import assert_close, check_op, randn
from jdet_ses.layers import state
from jdet_ses.layers.conv import Conv, conv_norm
from jdet_ses.layers.norm import BatchNorm, RandomizedNorm
from jdet_ses.runtime import jt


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
