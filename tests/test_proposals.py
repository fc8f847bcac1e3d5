import numpy as np
import pytest
import references as ref
from gradients import DTYPES, assert_close, randn

from jdet_ses.layers import state
from jdet_ses.models import rpn
from jdet_ses.models.anchors import pyramid_anchors
from jdet_ses.ops.anchors import (
    BACKGROUND,
    IGNORED,
    assign_max_iou,
    best_anchors,
    best_proposals,
    subsample,
)
from jdet_ses.ops.elementwise import cast
from jdet_ses.ops.sampling import level_table
from jdet_ses.runtime import jt


@pytest.mark.parametrize("dtype", DTYPES)
def test_best_anchors_rank_by_their_best_class_with_ties_in_order(dtype):
    logits = randn(np.random.default_rng(0), 3, 700, 5)
    expected = np.argsort(-logits.max(2), axis=1, kind="stable")
    for count in (50, 1000):
        found = best_anchors(cast(jt.array(logits), dtype), count).numpy()
        np.testing.assert_array_equal(found, expected[:, :count])


@pytest.mark.parametrize("count", [20, 400])
def test_proposals_are_clipped_suppressed_by_level_and_padded(count):
    rng = np.random.default_rng(0)
    boxes = rng.uniform([0, 0, 20, 20, 0], [90, 60, 50, 50, 0], (2, 300, 5)).astype(np.float32)
    scores, levels = rng.random((2, 300, 1), np.float32), np.arange(3, dtype=np.int32).repeat(100)
    found = best_proposals(*map(jt.array, (boxes, scores, levels)), count, (60, 90), 0.7).numpy()
    for image in range(2):
        clipped = ref.corners(boxes[image]).clip(0, (90, 60) * 4)
        kept = ref.greedy_nms(ref.shapely_iou(clipped, clipped), scores[image, :, 0], 0.7, levels)
        assert_close(ref.corners(found[image, : len(kept)]), clipped[kept[:count]], 1e-6)
        assert len(kept) < 290 and not found[image, len(kept) :].any()


def test_subsampling_fills_the_quotas_evenly_from_usable_anchors():
    anchors = np.tile(np.float32([50, 20, 10, 10, 0]), (1, 200, 1))
    anchors[0, :4] = [[4, 20, 10, 10, 0], [50, 36, 10, 10, 0], [0] * 5, [95, 35, 10, 10, 0]]
    matches = np.full((3, 200), BACKGROUND, np.int32)
    matches[0, 100:140], matches[1, 100:103], matches[2, 10:] = np.arange(40), 7, IGNORED

    def draw(seed, inside=(40, 100)):
        drawn = subsample(jt.array(anchors), jt.array(matches), 32, 0.25, seed, inside)
        return [var.numpy() for var in drawn]

    indices, drawn, count = draw(0)
    assert (drawn >= 0).sum(1).tolist() == [8, 3, 0] and count.item() == 32 + 32 + 7
    assert sorted(indices[2]) == [-1] * 25 + list(range(3, 10))
    assert sorted(draw(0, None)[0][2])[23:] == [0, 1, *range(3, 10)]
    assert len(set(indices[0])) == 32
    expected = np.where(indices < 0, IGNORED, np.take_along_axis(matches, indices, 1))
    np.testing.assert_array_equal(drawn, expected)
    np.testing.assert_array_equal(draw(0)[0], indices)
    times = np.bincount(np.concatenate([draw(seed)[0][0] for seed in range(300)]), minlength=200)
    assert np.abs(times[100:140] - 60).max() < 25 and np.abs(times[140:] - 46).max() < 25


@pytest.mark.parametrize("border", [False, True])
def test_the_rpns_loss_on_patches_is_its_loss_on_the_whole_pyramid(border):
    state.seed(0)
    rng, size = np.random.default_rng(0), (64, 128)
    network = rpn.RPN(
        6, anchor_scale=4, border_anchors=border, candidates=50, proposals=20, init="he"
    )
    for layer in (network.objectness, network.box):
        state.assign(layer.weight, randn(rng, *layer.weight.shape))
    levels = [randn(rng, 2, 64 // stride, 128 // stride, 6) for stride in rpn.STRIDES]
    boxes = jt.array(rng.uniform([30, 20, 12, 12, 0], [90, 40, 36, 36, 0], (2, 4, 5)).astype("f"))
    state.seed(1)
    losses = network.loss(*level_table(list(map(jt.array, levels)), rpn.STRIDES), size, boxes)

    state.seed(1)
    anchors = pyramid_anchors(*size, rpn.STRIDES, network.shapes)
    matches = assign_max_iou(anchors, boxes, 0.7, 0.3)
    drawn = subsample(anchors, matches, 256, 0.5, state.next_seed(), None if border else size)[
        0
    ].numpy()
    encoded = rpn.CODER.encode(anchors, matches, boxes, jt.array(np.zeros((2, 4), np.int32)))
    classes, targets = (var.numpy()[np.arange(2)[:, None], drawn] for var in encoded)

    def dense(layer, width):
        hidden = [ref.relu(ref.conv(x, network.conv.weight.numpy())) for x in levels]
        outputs = [ref.conv(x, layer.weight.numpy()).reshape(2, -1, width) for x in hidden]
        return np.concatenate(outputs, 1)[np.arange(2)[:, None], drawn]

    logits, errors = dense(network.objectness, 1)[..., 0], np.abs(dense(network.box, 4) - targets)
    smooth = np.where(errors < 1 / 9, 4.5 * errors**2, errors - 1 / 18)[classes == 0]
    entropy = np.logaddexp(0, np.where(classes == 0, -logits, logits))
    assert losses["rpn_class"].item() == pytest.approx(entropy.mean(), rel=1e-4)
    assert losses["rpn_box"].item() == pytest.approx(smooth.sum() / 512, rel=1e-4) != 0
