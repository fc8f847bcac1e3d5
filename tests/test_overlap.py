import json

import numpy as np
import pytest

from jdet_ses import ops
from jdet_ses.doctor.checks.overlap import assert_iou
from jdet_ses.doctor.references import corners
from jdet_ses.doctor.shapes import box_pairs
from jdet_ses.runtime import jt


def test_public_bug_reports(real_data):
    cases = json.loads((real_data / "iou_cases.json").read_text())
    a, b, expected = (np.array([case[key] for case in cases]) for key in ("a", "b", "iou"))
    for first, second in [(a, b), (b, a)]:
        assert_iou(ops.rotated_iou(first, second).diagonal(), expected)
        assert_iou(ops.polygon_iou(corners(first), corners(second)).diagonal(), expected)


def test_vars_give_vars():
    a, b = (boxes.astype(np.float32) for boxes in box_pairs("random"))
    scores = np.linspace(0, 1, len(a), dtype=np.float32)
    labels = np.arange(len(a), dtype=np.int32) % 2
    iou = ops.rotated_iou(jt.array(a), jt.array(b))
    kept = ops.rotated_nms(jt.array(a), jt.array(scores), 0.1, jt.array(labels))
    assert isinstance(iou, jt.Var) and isinstance(kept, jt.Var)
    assert kept.shape[0] == len(ops.rotated_nms(a, scores, 0.1, labels)) < len(a)
    np.testing.assert_array_equal(iou.numpy(), ops.rotated_iou(a, b))
    np.testing.assert_array_equal(kept.numpy(), ops.rotated_nms(a, scores, 0.1, labels))


def test_a_result_outlives_later_calls():
    a, b = box_pairs("random")
    first = ops.rotated_iou(a, b)
    expected = first.copy()
    for _ in range(3):
        ops.rotated_iou(a + 1, b)
    np.testing.assert_array_equal(first, expected)


def test_arrays_give_arrays_and_labels_may_be_names():
    boxes = np.array([[0, 0, 4, 2, 0], [0, 0, 2, 2, 0]])
    assert ops.rotated_iou(*[boxes.astype(np.float32)] * 2).dtype == np.float32
    assert ops.rotated_nms(boxes, [2, 1], 0.1, ["ship", "plane"]).tolist() == [0, 1]
    assert ops.rotated_nms(boxes[:0], np.zeros(0), 0.5).shape == (0,)


def test_bad_arguments_are_named():
    boxes = np.zeros((3, 5))
    with pytest.raises(ValueError, match=r"b must have shape \(any, 8\), but has \(3, 5\)"):
        ops.polygon_iou(np.zeros((1, 8)), boxes)
    with pytest.raises(ValueError, match="scores must have shape"):
        ops.rotated_nms(boxes, np.zeros(2), 0.5)
    with pytest.raises(ValueError, match="between 0 and 1"):
        ops.rotated_nms(boxes, np.zeros(3), 50)
