"""Losses."""

from functools import partial

import numpy as np

from jdet_ses.doctor.comparison import assert_close, assert_equal, check_op, randn, read, require
from jdet_ses.doctor.registry import DTYPES, check
from jdet_ses.ops import losses
from jdet_ses.ops.anchors import BACKGROUND, IGNORED
from jdet_ses.runtime import jt


@check(focal=[False, True], dtype=DTYPES)
def sigmoid_losses(focal: bool, dtype: str) -> None:
    rng = np.random.default_rng(0)
    classes = rng.integers(-2, 5, (2, 50), np.int32)
    present = classes[..., None] == np.arange(5)

    def reference(logits: np.ndarray) -> np.ndarray:
        right = 1 / (1 + np.exp(np.where(present, -logits, logits)))
        terms = -np.log(right) * (np.where(present, 0.25, 0.75) * (1 - right) ** 2 if focal else 1)
        return terms[classes != IGNORED].sum(keepdims=True)[0]

    logits = 4 * randn(rng, 2, 50, 5)
    logits[0, :2] = [[150], [-150]]
    loss = partial(losses.focal_loss, alpha=0.25) if focal else losses.binary_cross_entropy
    check_op(lambda x: loss(x, jt.array(classes)), reference, [logits], dtype=dtype)


@check()
def a_loss_over_millions_of_terms_does_not_drift() -> None:
    classes = jt.array(np.full((1, 1_000_000), BACKGROUND, np.int32))
    (loss,) = read(losses.focal_loss(jt.zeros((1, 1_000_000, 15)), classes, 0.25))
    assert_close(loss, [15e6 * 0.75 * 0.25 * np.log(2)], 1e-5)


@check()
def smooth_l1() -> None:
    rng = np.random.default_rng(0)
    classes, targets = rng.integers(-2, 3, (2, 30), np.int32), randn(rng, 2, 30, 5)

    def reference(predicted: np.ndarray) -> np.ndarray:
        error = np.abs(predicted - targets)[classes >= 0].ravel()
        return np.where(error < 0.5, error**2, error - 0.25).sum(keepdims=True)

    def op(predicted: jt.Var) -> jt.Var:
        return losses.smooth_l1_loss(predicted, jt.array(targets), jt.array(classes), 0.5)

    check_op(op, reference, [randn(rng, 2, 30, 5)])


@check(first=[0, BACKGROUND])
def cross_entropy(first: int) -> None:
    rng = np.random.default_rng(0)
    labels = rng.integers(-2, 6, (2, 9), np.int32)
    targets = 0.9 * (labels[..., None] == np.arange(7) + first) + 0.1 / 7

    def reference(logits: np.ndarray) -> np.ndarray:
        log_probabilities = logits - np.logaddexp.reduce(logits, 2, keepdims=True)
        return -(targets * log_probabilities)[labels >= first].ravel().sum(keepdims=True)

    logits = 3 * randn(rng, 2, 9, 7) + 200
    check_op(lambda x: losses.cross_entropy(x, jt.array(labels), 0.1, first), reference, [logits])
    (loss,) = read(losses.cross_entropy(jt.array(logits), jt.array(labels + 7)))
    require(np.isnan(loss).all(), "a label out of range makes the loss NaN")


@check()
def an_image_without_positives_counts_as_one() -> None:
    classes = np.full((3, 1001), BACKGROUND, np.int32)
    classes[0, ::100], classes[1, :5] = 0, IGNORED
    assert_equal(read(losses.count_positives(jt.array(classes)))[0], [11 + 1 + 1])
