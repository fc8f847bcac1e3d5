import json

import numpy as np
import pytest
from references import corners, greedy_nms, shapely_iou

from jdet_ses import ops
from jdet_ses.runtime import jt

FAMILIES = [
    "random", "identical", "collinear", "swapped", "nested", "sliver", "zero_size", "upright",
    "touching", "tiny",
]  # fmt: skip


def random_boxes(rng, count, extent=200, sizes=(4, 80)):
    centres, sides = rng.uniform(0, extent, (count, 2)), rng.uniform(*sizes, (count, 2))
    return np.column_stack([centres, sides, rng.uniform(-7, 7, count)])


def box_pairs(family, count=61):
    rng = np.random.default_rng(0)
    a = random_boxes(rng, count)
    b = a.copy()
    along = np.column_stack([np.cos(a[:, 4]), np.sin(a[:, 4])])
    match family:
        case "random":
            b = random_boxes(rng, count + 6)
        case "collinear":
            b[:, :2] += along * rng.uniform(-20, 20, (count, 1))
            b[:, 2] += 1
        case "swapped":
            b = a[:, [0, 1, 3, 2, 4]] + [0, 0, 0, 0, np.pi / 2]
        case "nested":
            b[:, 2:4] *= rng.uniform(0.1, 1, (count, 2))
        case "sliver":
            a[:, 2:4] = b[:, 2:4] = 1000, 0.01
            b[:, 4] += rng.uniform(-2e-5, 2e-5, count)
        case "zero_size":
            a[::2, 2] = b[::3, 3] = 0
        case "upright":
            a, b = (random_boxes(rng, count, 40, (4, 20)).round() for _ in range(2))
            a[:, 4], b[:, 4] = 0, b[:, 4] * np.pi / 2
        case "touching":
            b[:, :2] += along * a[:, 2:3]
        case "tiny":
            a, b = (random_boxes(rng, count, 0.02, (0.002, 0.01)) for _ in range(2))
    return a, b


def darts(rng, count, extent=100):
    """Non-convex quadrilaterals, in either direction and from any corner."""
    triangles = rng.uniform(0, extent, (count, 1, 2)) + rng.uniform(-40, 40, (count, 3, 2))
    inner = (rng.dirichlet([2, 2, 2], count)[..., None] * triangles).sum(1, keepdims=True)
    quads = np.concatenate([triangles, inner], 1)
    return np.stack([np.roll(quad, i, 0) for i, quad in enumerate(quads)]).reshape(-1, 8)


def assert_iou(actual, expected):
    assert ((actual >= 0) & (actual <= 1)).all()
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4, equal_nan=False)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("family", FAMILIES)
def test_iou_matches_shapely(family, dtype):
    a, b = (boxes.astype(dtype) for boxes in box_pairs(family))
    iou = ops.rotated_iou(a, b)
    assert iou.dtype == dtype
    assert_iou(iou, shapely_iou(corners(a), corners(b)))
    a, b = corners(a).astype(dtype), corners(b).astype(dtype)
    assert_iou(ops.polygon_iou(a, b), shapely_iou(a, b))


def test_polygon_iou_of_non_convex_quadrilaterals():
    quads = darts(np.random.default_rng(0), 90)
    assert_iou(ops.polygon_iou(quads[:50], quads), shapely_iou(quads[:50], quads))


@pytest.mark.parametrize("order", [(0, 2, 1, 3), (0, 1, 3, 2), (3, 2, 1, 0)])
def test_corners_may_come_in_any_order(order):
    quads = corners(box_pairs("random")[0])
    shuffled = quads.reshape(-1, 4, 2)[:, order].reshape(-1, 8)
    assert_iou(ops.polygon_iou(shuffled, quads), shapely_iou(quads, quads))


def test_public_bug_reports(real_data):
    cases = json.loads((real_data / "iou_cases.json").read_text())
    a, b, expected = (np.array([case[key] for case in cases]) for key in ("a", "b", "iou"))
    for first, second in [(a, b), (b, a)]:
        assert_iou(ops.rotated_iou(first, second).diagonal(), expected)
        assert_iou(ops.polygon_iou(corners(first), corners(second)).diagonal(), expected)


def test_float64_keeps_map_coordinates():
    a, b = box_pairs("random")
    expected, origin = shapely_iou(corners(a), corners(b)), np.array([5e8, 4e9, 0, 0, 0])
    assert_iou(ops.rotated_iou(a + origin, b + origin), expected)
    assert_iou(ops.polygon_iou(corners(a + origin), corners(b + origin)), expected)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_shape_that_is_not_finite_overlaps_nothing(value):
    box = np.array([[10.0, 10, 8, 4, 1]])
    for iou, nms, shape in [
        (ops.rotated_iou, ops.rotated_nms, box),
        (ops.polygon_iou, ops.polygon_nms, corners(box)),
    ]:
        broken = np.where(np.eye(shape.size, dtype=bool), value, shape)
        assert not iou(broken, np.vstack([shape, broken])).any()
        assert nms(broken, np.ones(len(broken)), 0).tolist() == list(range(len(broken)))


def test_empty_inputs():
    boxes = box_pairs("random")[0]
    assert ops.rotated_iou(boxes[:0], boxes).shape == (0, len(boxes))
    assert ops.polygon_iou(corners(boxes), []).shape == (len(boxes), 0)
    assert ops.rotated_nms(boxes[:0], np.zeros(0), 0.5).shape == (0,)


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


@pytest.mark.parametrize("classes", [1, 7])
@pytest.mark.parametrize("count", [1, 8, 9, 65, 1500])
def test_nms_equals_greedy_nms_on_shapely(count, classes):
    rng = np.random.default_rng(count)
    boxes, quads = random_boxes(rng, count, 18 * count**0.5), darts(rng, count, 12 * count**0.5)
    scores = rng.normal(size=count).round(1)  # many ties, and both signs
    labels = rng.integers(-2, classes - 2, count).astype(np.int32)
    for nms, shapes, polygons in [
        (ops.rotated_nms, boxes, corners(boxes)),
        (ops.polygon_nms, quads, quads),
    ]:
        iou = shapely_iou(polygons, polygons)
        for threshold in (0, 0.1, 0.5):
            kept = nms(shapes, scores, threshold, labels if classes > 1 else None)
            assert kept.tolist() == greedy_nms(iou, scores, threshold, labels)


def test_nms_follows_a_chain_in_which_each_box_depends_on_the_last():
    count = 5000
    boxes = np.tile([0.0, 0, 10, 10, 0], (count, 1))
    boxes[:, 0] = np.arange(count) * 6
    assert ops.rotated_nms(boxes, -np.arange(count), 0.1).tolist() == list(range(0, count, 2))


def test_nms_suppresses_only_above_the_threshold():
    boxes = np.array([[0, 0, 4, 2, 0], [0, 0, 2, 2, 0]])
    assert ops.rotated_nms(boxes, [2, 1], 0.5).tolist() == [0, 1]
    assert ops.rotated_nms(boxes, [2, 1], 0.499).tolist() == [0]
    assert ops.rotated_nms(boxes, [np.nan, 1], 0.1).tolist() == [1]
    assert ops.rotated_nms(boxes, [2, 1], 0.1, ["ship", "plane"]).tolist() == [0, 1]


def test_bad_arguments_are_named():
    boxes = np.zeros((3, 5))
    with pytest.raises(ValueError, match=r"b must have shape \(any, 8\), but has \(3, 5\)"):
        ops.polygon_iou(np.zeros((1, 8)), boxes)
    with pytest.raises(ValueError, match="scores must have shape"):
        ops.rotated_nms(boxes, np.zeros(2), 0.5)
    with pytest.raises(ValueError, match="between 0 and 1"):
        ops.rotated_nms(boxes, np.zeros(3), 50)
