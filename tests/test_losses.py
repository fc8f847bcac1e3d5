from functools import partial

import numpy as np
import pytest
from gradients import DTYPES, check_op, randn

from jdet_ses.ops import losses
from jdet_ses.ops.anchors import BACKGROUND, IGNORED
from jdet_ses.runtime import jt


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("focal", [False, True])
def test_sigmoid_losses(focal, dtype):
    rng = np.random.default_rng(0)
    classes = rng.integers(-2, 5, (2, 50), np.int32)
    present = classes[..., None] == np.arange(5)

    def reference(logits):
        right = 1 / (1 + np.exp(np.where(present, -logits, logits)))
        terms = -np.log(right) * (np.where(present, 0.25, 0.75) * (1 - right) ** 2 if focal else 1)
        return terms[classes != IGNORED].sum(keepdims=True)[0]

    logits = 4 * randn(rng, 2, 50, 5)
    logits[0, :2] = [[150], [-150]]
    loss = partial(losses.focal_loss, alpha=0.25) if focal else losses.binary_cross_entropy
    check_op(lambda x: loss(x, jt.array(classes)), reference, [logits], dtype=dtype)


def test_a_loss_over_millions_of_terms_does_not_drift():
    classes = jt.array(np.full((1, 1_000_000), BACKGROUND, np.int32))
    loss = losses.focal_loss(jt.zeros((1, 1_000_000, 15)), classes, 0.25)
    assert loss.item() == pytest.approx(15e6 * 0.75 * 0.25 * np.log(2), rel=1e-5)


def test_smooth_l1_loss():
    rng = np.random.default_rng(0)
    classes, targets = rng.integers(-2, 3, (2, 30), np.int32), randn(rng, 2, 30, 5)

    def reference(predicted):
        error = np.abs(predicted - targets)[classes >= 0].ravel()
        return np.where(error < 0.5, error**2, error - 0.25).sum(keepdims=True)

    def op(predicted):
        return losses.smooth_l1_loss(predicted, jt.array(targets), jt.array(classes), 0.5)

    check_op(op, reference, [randn(rng, 2, 30, 5)])


@pytest.mark.parametrize("first", [0, BACKGROUND])
def test_cross_entropy(first):
    rng = np.random.default_rng(0)
    labels = rng.integers(-2, 6, (2, 9), np.int32)
    targets = 0.9 * (labels[..., None] == np.arange(7) + first) + 0.1 / 7

    def reference(logits):
        log_probabilities = logits - np.logaddexp.reduce(logits, 2, keepdims=True)
        return -(targets * log_probabilities)[labels >= first].ravel().sum(keepdims=True)

    logits = 3 * randn(rng, 2, 9, 7) + 200
    check_op(lambda x: losses.cross_entropy(x, jt.array(labels), 0.1, first), reference, [logits])
    assert np.isnan(losses.cross_entropy(jt.array(logits), jt.array(labels + 7)).item())


def test_an_image_without_positives_counts_as_one():
    classes = np.full((3, 1001), BACKGROUND, np.int32)
    classes[0, ::100], classes[1, :5] = 0, IGNORED
    assert losses.count_positives(jt.array(classes)).item() == 11 + 1 + 1
