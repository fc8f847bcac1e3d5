"""Properties of the geometry, the coders and the overlap ops, on seeded random cases."""

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from jdet_ses import ops
from jdet_ses.doctor.references import corners, greedy_nms
from jdet_ses.geometry.boxes import (
    boxes_to_polygons,
    enclosing_boxes,
    polygons_to_boxes,
    wrap_angle,
)
from jdet_ses.geometry.gliding import from_gliding, to_gliding
from jdet_ses.geometry.transforms import random_transformations, rotation, transform_points
from jdet_ses.geometry.windows import tile_starts
from jdet_ses.metrics.overlap import paired_iou
from jdet_ses.models import gliding, retinanet, s2anet
from jdet_ses.runtime import jt

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=50)


def numbers(low, high):
    """Whole numbers make edges and corners coincide, which is where clipping goes wrong."""
    return st.integers(low, high).map(float) | st.floats(low, high, width=32)


def rows(row, count=6):
    return st.lists(row, min_size=count, max_size=count).map(np.array)


ANGLES = st.integers(-8, 8).map(lambda eighths: eighths * np.pi / 4) | st.floats(-7, 7)
BOXES = rows(st.tuples(numbers(-9, 9), numbers(-9, 9), numbers(1, 40), numbers(1, 40), ANGLES))
# Any four points: concave, crossed, collinear or repeated.
QUADS = rows(st.tuples(*[st.integers(0, 6).map(float)] * 8))
SHIFTS = st.tuples(numbers(-40_000, 40_000), numbers(-40_000, 40_000))


def exact_iou(a, b):
    """(N, M). GEOS's overlay is robust on a fixed grid."""
    a, b = (shapely.polygons(np.reshape(each, (-1, 4, 2))) for each in (a, b))
    a, b = (shapely.buffer(shapely.make_valid(each), 0) for each in (a, b))
    overlap = shapely.area(shapely.intersection(a[:, None], b, grid_size=1e-9))
    union = shapely.area(a)[:, None] + shapely.area(b) - overlap
    return np.divide(overlap, union, out=np.zeros_like(union), where=union > 0)


def uncrossed(quads):
    """As the ops take them: corners whose edges cross are put in their convex order."""
    points = quads.reshape(-1, 4, 2).copy()
    for corner in points:
        hull = shapely.MultiPoint(corner).convex_hull
        if shapely.get_num_coordinates(hull) == 5:
            corner[:] = hull.exterior.coords[:4]
    return points.reshape(-1, 8)


def assert_same_corners(a, b, tolerance):
    distances = np.linalg.norm(a.reshape(-1, 4, 1, 2) - b.reshape(-1, 1, 4, 2), axis=3)
    assert max(distances.min(1).max(), distances.min(2).max()) < tolerance


@seeded
@given(ANGLES)
def test_wrapping_keeps_a_direction(angle):
    wrapped = wrap_angle(np.array(angle))
    assert -np.pi / 4 <= wrapped <= 3 * np.pi / 4 and abs(np.sin(wrapped - angle)) < 1e-12


@seeded
@given(BOXES, st.integers(0, 3), st.sampled_from([1, -1]))
def test_a_rectangle_gives_its_box_from_any_corner_in_either_direction(boxes, start, direction):
    polygons = boxes_to_polygons(boxes)
    np.testing.assert_allclose(polygons, corners(boxes), atol=1e-9)
    back = polygons_to_boxes(np.roll(polygons.reshape(-1, 4, 2), start, 1)[:, ::direction])
    assert (back[:, 2] >= back[:, 3]).all()
    assert_same_corners(boxes_to_polygons(back), polygons, 1e-9)


@seeded
@given(QUADS)
def test_enclosing_boxes_are_the_bounds(quads):
    expected = shapely.bounds(shapely.multipoints(quads.reshape(-1, 4, 2)))
    np.testing.assert_allclose(boxes_to_polygons(enclosing_boxes(quads))[:, [0, 1, 4, 5]], expected)


@seeded
@given(BOXES)
def test_gliding_inverts(boxes):
    upright, offsets, obliquities = to_gliding(corners(boxes))
    assert min(offsets.min(), obliquities.min()) > -1e-6
    assert max(offsets.max(), obliquities.max()) < 1 + 1e-6
    # A short side within 0.01 px of level counts as level, which turns the long side too.
    slack = 0.011 * (boxes[:, 2:4].max(1) / boxes[:, 2:4].min(1) + 1).max()
    assert_same_corners(from_gliding(upright, offsets, obliquities * 0), corners(boxes), slack)


@seeded
@given(QUADS, st.integers(0, 2**32), st.integers(1, 1024))
def test_transformations_invert_about_the_middle(quads, seed, size):
    points = np.vstack([(size / 2, size / 2), quads.reshape(-1, 2)])
    for matrix in random_transformations(np.random.default_rng(seed)).values():
        moved = transform_points(points, matrix, size)
        back = transform_points(moved, np.linalg.inv(matrix), size)
        np.testing.assert_allclose([moved[0], *back], [points[0], *points], atol=1e-9)


@seeded
@given(st.integers(1, 40_000), st.integers(64, 1024), st.floats(0, 0.9))
def test_tiles_cover_an_image_with_their_overlap(length, tile, share):
    overlap = int(share * tile)
    starts = tile_starts(length, tile, overlap)
    assert starts[0] == 0 and starts[-1] + tile == max(length, tile)
    assert all(0 < step <= tile - overlap for step in np.diff(starts))


@pytest.mark.parametrize("coder", [s2anet.CODER, gliding.CODER, *retinanet.CODERS.values()])
@settings(seeded, max_examples=30)
@given(BOXES, BOXES)
def test_decoding_undoes_encoding(coder, anchors, boxes):
    if coder.width == 4:
        anchors[:, 4] = boxes[:, 4] = 0
    anchors, targets = (jt.array(np.float32(each[None])) for each in (anchors, boxes))
    indices = jt.array(np.arange(6, dtype=np.int32)[None])
    _, deltas = coder.encode(anchors, indices, targets, indices)
    assert_same_corners(corners(coder.decode(anchors, deltas).numpy()[0]), corners(boxes), 1e-3)


@seeded
@given(BOXES, BOXES, SHIFTS, st.floats(0, 360))
def test_three_ious_of_boxes_are_exact_wherever_they_lie(a, b, shift, degrees):
    b[0] = a[0]
    expected = exact_iou(corners(a), corners(b))
    for boxes in (a, b):
        boxes[:, :2] = boxes[:, :2] @ rotation(degrees).T + shift
        boxes[:, 4] += np.radians(degrees)
    np.testing.assert_allclose(ops.rotated_iou(a, b), expected, atol=1e-6)
    np.testing.assert_allclose(ops.polygon_iou(corners(b), corners(a)), expected.T, atol=1e-6)
    np.testing.assert_allclose(paired_iou(corners(a), corners(b)), expected.diagonal(), atol=1e-6)


@seeded
@given(QUADS, QUADS)
def test_any_quadrilaterals_overlap_as_their_areas_do(a, b):
    expected = exact_iou(uncrossed(a), uncrossed(b))
    np.testing.assert_allclose(ops.polygon_iou(a, b), expected, atol=1e-6)
    np.testing.assert_allclose(paired_iou(a, b), exact_iou(a, b).diagonal(), atol=1e-6)


@seeded
@given(QUADS, st.integers(0, 7), st.sampled_from([np.nan, np.inf, -np.inf]))
def test_a_shape_that_is_not_finite_overlaps_nothing(quads, column, value):
    broken = quads.copy()
    broken[:, column] = value
    assert not ops.polygon_iou(broken, quads).any() and not paired_iou(quads, broken).any()


@seeded
@given(BOXES, QUADS, rows(st.integers(0, 3)), rows(st.integers(0, 1)), st.integers(0, 90))
def test_nms_is_greedy_and_keeps_what_it_kept(boxes, quads, scores, labels, percent):
    threshold = percent / 100 + np.pi / 1000  # which no IoU of whole numbers equals
    for nms, shapes, polygons in (
        (ops.rotated_nms, boxes, corners(boxes)),
        (ops.polygon_nms, quads, uncrossed(quads)),
    ):
        kept = nms(shapes, scores, threshold, labels)
        assert list(kept) == list(
            greedy_nms(exact_iou(polygons, polygons), scores, threshold, labels)
        )
        assert list(nms(shapes[kept], scores[kept], threshold, labels[kept])) == [*range(len(kept))]
