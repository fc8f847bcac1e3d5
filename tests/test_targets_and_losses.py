import numpy as np
import pytest
from gradients import assert_close, check_op, randn
from references import corners, shapely_iou

from jdet_ses.models.anchors import square_anchors
from jdet_ses.ops import losses
from jdet_ses.ops.anchors import BACKGROUND, IGNORED, assign_max_iou, decode_boxes, encode_targets
from jdet_ses.runtime import jt


def objects(rng, *shape):
    low, high = [0, 0, 5, 4, -np.pi / 4], [130, 100, 60, 35, 3 * np.pi / 4]
    return rng.uniform(low, high, (*shape, 5)).astype(np.float32)


def assign_by_matrix(anchors, boxes):
    iou = shapely_iou(corners(anchors), corners(boxes))
    best = iou.max(1)
    matches = np.select([best >= 0.5, best < 0.4], [iou.argmax(1), BACKGROUND], IGNORED)
    for index, column in enumerate(iou.T):
        matches[(column > 0) & np.isclose(column, column.max(), rtol=1e-6, atol=0)] = index
    return matches


def test_square_anchors():
    anchors = square_anchors(2, 3, 8, 4.0).numpy().reshape(2, 3, 5)
    np.testing.assert_array_equal(anchors[1, 2], [19.5, 11.5, 32, 32, 0])


@pytest.mark.parametrize("refined", [False, True])
def test_assignment_equals_the_rule_on_the_full_matrix(refined):
    rng = np.random.default_rng(0)
    anchors = objects(rng, 3, 1203) if refined else square_anchors(13, 17, 8, 4.0).numpy()
    boxes = objects(rng, 3, 25)
    boxes[0, 3, :2] = 5000  # overlaps no anchor, so claims none
    boxes[1, 10:] = boxes[2] = 0  # padding, and an image without objects
    matches = assign_max_iou(jt.array(anchors), jt.array(boxes), 0.5, 0.4).numpy()
    for image in range(3):
        expected = assign_by_matrix(anchors[image % len(anchors)], boxes[image])
        np.testing.assert_array_equal(matches[image], expected)
    assert {BACKGROUND, IGNORED, 0} <= set(matches[0]) and 3 not in matches[0]
    assert (matches[2] == BACKGROUND).all()


def test_the_coder_follows_its_formula_and_inverts():
    rng = np.random.default_rng(0)
    anchors, boxes = objects(rng, 2, 40), objects(rng, 2, 6)
    matches, labels = rng.integers(-2, 6, (2, 40), np.int32), rng.integers(0, 9, (2, 6), np.int32)
    classes, deltas = encode_targets(*map(jt.array, (anchors, matches, boxes, labels)))
    positive, image = matches >= 0, np.arange(2)[:, None]
    np.testing.assert_array_equal(
        classes.numpy(), np.where(positive, labels[image, matches], matches)
    )

    a, g = anchors[positive].T.astype(float), boxes[image, matches][positive].T
    offset = (g[0] - a[0] + 1j * (g[1] - a[1])) * np.exp(-1j * a[4])
    turn = (g[4] - a[4] + np.pi / 4) % np.pi - np.pi / 4
    expected = [offset.real / a[2], offset.imag / a[3], *np.log(g[2:4] / a[2:4]), turn / np.pi]
    np.testing.assert_allclose(deltas.numpy()[positive].T, expected, atol=1e-5)
    decoded = decode_boxes(jt.array(anchors), deltas, 10).numpy()
    np.testing.assert_allclose(decoded[positive].T, g, atol=1e-4)


def test_decoding_clamps_sizes():
    anchor, delta = np.float32([[[0, 0, 10, 10, 0]]]), np.float32([[[0, 0, 99, -99, 0]]])
    box = decode_boxes(jt.array(anchor), jt.array(delta), np.log(5)).numpy()
    assert_close(box[0, 0, 2:4], np.array([50, 2]), 1e-5)


def test_focal_loss():
    rng = np.random.default_rng(0)
    classes = rng.integers(-2, 5, (2, 50), np.int32)
    present = classes[..., None] == np.arange(5)

    def reference(logits):
        right = 1 / (1 + np.exp(np.where(present, -logits, logits)))
        terms = -np.where(present, 0.25, 0.75) * (1 - right) ** 2 * np.log(right)
        return terms[classes != IGNORED].sum(keepdims=True)[0]

    logits = 4 * randn(rng, 2, 50, 5)
    logits[0, :2] = [[150], [-150]]
    check_op(lambda x: losses.focal_loss(x, jt.array(classes), 0.25), reference, [logits])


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


def test_cross_entropy():
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 7, 6, np.int32)

    def reference(logits):
        log_probabilities = logits - np.logaddexp.reduce(logits, 1, keepdims=True)
        return -((0.9 * np.eye(7)[labels] + 0.1 / 7) * log_probabilities).ravel().sum(keepdims=True)

    logits = 3 * randn(rng, 6, 7) + 200
    check_op(lambda x: losses.cross_entropy(x, jt.array(labels), 0.1), reference, [logits])
    assert np.isnan(losses.cross_entropy(jt.array(logits), jt.array(labels + 7), 0.1).item())


def test_an_image_without_positives_counts_as_one():
    classes = np.full((3, 1001), BACKGROUND, np.int32)
    classes[0, ::100], classes[1, :5] = 0, IGNORED
    assert losses.count_positives(jt.array(classes)).item() == 11 + 1 + 1
