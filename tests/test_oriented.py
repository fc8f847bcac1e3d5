import numpy as np
import pytest
import references as ref
from gradients import DTYPES, assert_close, check_op, randn

from jdet_ses.layers.oriented import AlignConv, ORConv
from jdet_ses.ops.sampling import box_taps, sample
from jdet_ses.runtime import jt


@pytest.mark.parametrize("dtype", DTYPES)
def test_sampling_inside_on_the_border_and_outside(dtype):
    rng = np.random.default_rng(0)
    points = rng.uniform(-2, 8, (2, 4, 3, 9, 2)).astype(np.float32)
    points[:, 0] = points[:, 0].round()
    check_op(
        lambda x: sample(x, jt.array(points)),
        lambda x: ref.bilinear(x, points.astype(float)),
        [randn(rng, 2, 6, 7, 85)],
        dtype=dtype,
    )


def test_wild_points_read_zero():
    points = np.array([[np.nan, 0], [0, np.inf], [-1e30, 0], [3e9, 3e9]], np.float32)
    assert not sample(jt.ones((1, 3, 3, 4)), jt.array(points[None, None, None])).numpy().any()


def test_taps_lie_on_the_turned_box():
    box = np.array([80, 40, 48, 24, np.pi / 2], np.float32)  # the w edge points down
    taps = box_taps(jt.array(box.reshape(1, 1, 1, 5)), 8).numpy().reshape(3, 3, 2)
    expected = [[(10 - v, 5 + 2 * u) for u in (-1, 0, 1)] for v in (-1, 0, 1)]
    assert_close(taps, np.array(expected), 1e-6)


def test_align_conv_on_upright_anchors_is_a_plain_conv():
    rng, layer = np.random.default_rng(0), AlignConv(6, 10, 0.1)
    anchors = np.tile(np.float32([0, 0, 24, 24, 0]), (2, 5, 4, 1))
    anchors[..., 1], anchors[..., 0] = np.indices((5, 4)) * 8

    def op(x, weight):
        layer.weight = weight
        return layer(x, jt.array(anchors), 8)

    inputs = [randn(rng, 2, 5, 4, 6)], [randn(rng, 10, 3, 3, 6)]
    check_op(op, lambda x, weight: ref.relu(ref.conv(x, weight)), *inputs)


def test_or_conv_turns_each_filter_clockwise():
    rng, layer = np.random.default_rng(0), ORConv(5, 16, 0.1)

    def turn(weight):  # top left moves to top middle, and so on round the ring
        return weight[:, [[1, 0, 0], [2, 1, 0], [2, 2, 1]], [[0, 0, 1], [0, 1, 2], [1, 2, 2]]]

    def reference(x, weight, bias):
        turns = [weight]
        for _ in range(7):
            turns.append(turn(turns[-1]))
        np.testing.assert_array_equal(turns[2], np.rot90(weight, -1, (1, 2)))
        return ref.conv(x, np.stack(turns, 1).reshape(16, 3, 3, 5), bias)

    def op(x, *parameters):
        layer.weight, layer.bias = parameters
        return layer([x])[0]

    check_op(op, reference, [randn(rng, 2, 4, 4, 5)], [randn(rng, 2, 3, 3, 5), randn(rng, 16)])
