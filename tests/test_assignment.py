import numpy as np
import pytest
from references import corners, objects, shapely_iou

from jdet_ses import ops
from jdet_ses.config.anchors import AnchorsConfig
from jdet_ses.data.dota_labels import read_labels
from jdet_ses.geometry.boxes import polygons_to_boxes
from jdet_ses.models.anchors import pyramid_anchors
from jdet_ses.models.retinanet import STRIDES
from jdet_ses.ops.anchors import (
    BACKGROUND,
    IGNORED,
    assign_adaptive,
    assign_max_iou,
    unmatched_share,
)
from jdet_ses.runtime import jt

SHAPES = AnchorsConfig().shapes
TIE = 1e-6


def owners(iou):
    """Each anchor's best object, the first of a tie."""
    return (iou >= iou.max(1, keepdims=True) * (1 - TIE)).argmax(1)


def rescued(matches, iou, indices):
    for index in indices:
        matches[iou[:, index] > iou[:, index].max() * (1 - TIE)] = index
    return matches


def upright_iou(boxes, box):
    (low, high), (its_low, its_high) = (
        (points.min(1), points.max(1))
        for points in (corners(b).reshape(-1, 4, 2) for b in (boxes, [box]))
    )
    shared = (np.minimum(high, its_high) - np.maximum(low, its_low)).clip(0).prod(1)
    return shared / ((high - low).prod(1) + (its_high - its_low).prod(1) - shared)


def algorithm_1(anchors, boxes, iou, balanced):
    """A²S-Det's selection as the paper lists it, on the full anchors × objects matrix."""
    matches, owner = np.full(len(anchors), BACKGROUND), owners(iou)
    for index, box in enumerate(boxes):
        own = np.flatnonzero((owner == index) & (iou[:, index] > 0))
        candidates = own[upright_iou(anchors[own], box) >= 0.6]
        values = iou[candidates, index]
        if not len(values):
            continue
        if balanced:
            splits = [values > step / 100 + TIE for step in range(101)]
            splits = [above for above in splits if above.any() and not above.all()]
            gaps = np.array([abs(values[above].std() - values[~above].std()) for above in splits])
            positive = splits[np.argmax(gaps <= gaps.min() + TIE)] if splits else slice(None)
        else:
            positive = values >= values.mean() + values.std() - TIE
        matches[candidates[positive]] = index
    return matches


def test_anchors_run_by_level_then_cell_then_shape():
    anchors = pyramid_anchors(16, 24, (8, 16), ((4, 4, 0), (2, 1, 0.5))).numpy()[0]
    assert len(anchors) == 2 * (2 * 3 + 1 * 2)
    np.testing.assert_array_equal(anchors[10], [19.5, 11.5, 32, 32, 0])
    np.testing.assert_array_equal(anchors[-1], [23.5, 7.5, 32, 16, 0.5])


def test_a2s_dets_anchors():
    assert pyramid_anchors(800, 800, STRIDES, SHAPES).shape[1] == 960_696
    w, h, angle = np.transpose(SHAPES)
    assert set((w / h).round(6)) == {1, 3, 5}
    assert set(np.degrees(angle).round()) == set(range(-90, 90, 30))
    np.testing.assert_allclose(np.unique(np.sqrt(w * h).round(9)) / 4, 0.2 ** (np.r_[4:0:-1] / 4))


@pytest.mark.parametrize("rescue", [False, True])
@pytest.mark.parametrize("refined", [False, True])
def test_fixed_thresholds_equal_the_rule_on_the_full_matrix(refined, rescue):
    rng, squares = np.random.default_rng(0), pyramid_anchors(104, 136, (8,), ((4, 4, 0),))
    anchors = objects(rng, 3, 1203) if refined else squares.numpy()
    boxes = objects(rng, 3, 40)
    boxes[0, 3, :2] = 5000  # overlaps no anchor, so claims none
    boxes[1, 10:] = boxes[2] = 0  # padding, and an image without objects
    matches = assign_max_iou(jt.array(anchors), jt.array(boxes), 0.5, 0.4, rescue).numpy()
    for image in range(3):
        iou = shapely_iou(corners(anchors[image % len(anchors)]), corners(boxes[image]))
        best = iou.max(1)
        expected = np.select([best >= 0.5, best < 0.4], [owners(iou), BACKGROUND], IGNORED)
        np.testing.assert_array_equal(matches[image], rescued(expected, iou, range(40 * rescue)))
    assert {BACKGROUND, IGNORED} < set(matches[0]) and 3 not in matches[0]
    assert (matches[2] == BACKGROUND).all()


@pytest.fixture(scope="module")
def scene():
    anchors, boxes = (
        pyramid_anchors(64, 96, STRIDES, SHAPES),
        objects(np.random.default_rng(0), 2, 36),
    )
    boxes[..., :4] *= 0.6
    boxes[0, 0, 2:4] = 2  # too small to have a candidate
    boxes[0, 1] = boxes[0, 2]  # labelled twice
    boxes[1, 4:] = 0
    return anchors, boxes, [shapely_iou(corners(anchors.numpy()[0]), corners(b)) for b in boxes]


@pytest.mark.parametrize("rescue", [False, True])
@pytest.mark.parametrize("balanced", [False, True])
def test_adaptive_selection_equals_algorithm_1(scene, balanced, rescue):
    anchors, boxes, ious = scene
    matches = assign_adaptive(anchors, jt.array(boxes), 0.6, balanced, rescue).numpy()
    for image, iou in enumerate(ious):
        expected = algorithm_1(anchors.numpy()[0], boxes[image], iou, balanced)
        left = sorted(set(range(36)) - set(expected)) if rescue else []
        np.testing.assert_array_equal(matches[image], rescued(expected, iou, left))
    assert len(set(matches[0])) > 20 and (0 in matches[0]) == rescue


def test_adaptive_selection_on_a_dense_real_scene(real_data):
    boxes = polygons_to_boxes(read_labels(real_data / "formats/dota_labels/P2014.txt").polygons)
    near = np.abs(boxes[:, None, :2] - boxes[:, :2]).max(2) < 96
    centre = near.sum(1).argmax()
    boxes = (boxes[near[centre]] - np.r_[boxes[centre, :2] - 96, 0, 0, 0]).astype(np.float32)
    anchors = pyramid_anchors(192, 192, STRIDES, SHAPES)
    matches = assign_adaptive(anchors, jt.array(boxes[None]), 0.6, True, False).numpy()[0]
    iou = ops.rotated_iou(anchors.numpy()[0].astype(float), boxes)
    np.testing.assert_array_equal(matches, algorithm_1(anchors.numpy()[0], boxes, iou, True))
    assert len(set(matches)) > 20


def test_the_share_of_objects_without_an_anchor():
    matches, labels = np.int32([[0, 0, -1, 2], [-2, -1, 0, -1]]), np.int32([[5, 1, 0], [3, 3, -1]])
    assert unmatched_share(jt.array(matches), jt.array(labels)).item() == pytest.approx(2 / 5)
    assert unmatched_share(jt.array(matches * 0 - 1), jt.array(labels * 0 - 1)).item() == 0
