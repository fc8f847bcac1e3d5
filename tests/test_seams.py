"""Merging tiles' detections, with a perfect detector that sees only its own tile."""

import numpy as np
import pytest
import shapely

from jdet_ses.config.data import DotaConfig
from jdet_ses.data.tiled import cutting
from jdet_ses.data.tiled.reading_ahead import read_ahead
from jdet_ses.engine import sweep
from jdet_ses.engine.seams import Sightings
from jdet_ses.geometry.boxes import boxes_to_polygons
from jdet_ses.ops import polygon_iou


def sightings(boxes, shape, config, part_label=0):
    """Each tile's box round what it sees of each object. A part outscores a whole."""
    shapes = shapely.polygons(boxes_to_polygons(boxes).reshape(-1, 4, 2))
    for tile in cutting.cut_tiles(np.zeros((*shape, 3), np.uint8), config):
        moved = shapely.transform(shapes, lambda xy, t=tile: xy * t.scale - (t.left, t.top))
        parts = shapely.intersection(moved, shapely.box(0, 0, tile.width, tile.height))
        shares = shapely.area(parts) / shapely.area(moved)
        seen = shapely.area(parts) > 20
        corners = shapely.get_coordinates(shapely.oriented_envelope(parts[seen]))
        scores = np.where(shares[seen] > 0.999, 0.6, 0.9).astype(np.float32)
        labels = np.where(shares[seen] > 0.6, 0, part_label).astype(np.int32)
        yield tile, (corners.reshape(-1, 10)[:, :8], scores, labels)


def merge(boxes, shape=(300, 400), part_label=0, **settings):
    config = DotaConfig(**{"kind": "dota", "tile_size": 128, "overlap": 0.375} | settings)
    return list(sweep.merge_tiles(sightings(boxes, shape, config, part_label), shape, config, 0.1))


def assert_once_and_whole(parts, boxes, least_iou=0.99):
    found = Sightings.joined(parts)
    assert len(found) == len(boxes)
    assert polygon_iou(boxes_to_polygons(boxes), found.polygons).max(axis=1).min() > least_iou


def parked(columns, rows):
    """Lorries side by side at 45 degrees, whose upright bounds overlap by far."""
    places = [(25 + 15 * x, 25 + 45 * y) for x in range(columns) for y in range(rows)]
    return np.array([(*place, 36, 9, np.pi / 4) for place in places])


@pytest.mark.parametrize("scales", [(1,), (1, 0.5)])
def test_neighbours_at_45_degrees_are_each_reported_once_and_whole(scales):
    assert_once_and_whole(merge(parked(24, 6), scales=scales), parked(24, 6))


def test_the_devkits_rule_lets_a_part_beat_the_whole_or_survive_beside_it():
    boxes = np.array([[128, 30, 40, 10, 0], [145, 60, 40, 10, 0]])
    found = Sightings.joined(merge(boxes, seams="devkit"))
    assert len(found) == 3 and polygon_iou(boxes_to_polygons(boxes[0]), found.polygons).max() < 0.6
    assert_once_and_whole(merge(boxes), boxes)
    np.testing.assert_allclose(merge(boxes)[0].scores, 0.9)


def test_a_part_taken_for_another_class_is_dropped():
    boxes = np.array([[135, 30, 40, 10, 0]])
    assert_once_and_whole(merge(boxes, part_label=1), boxes)


@pytest.mark.parametrize("angle", [0, 0.3, 0.5, np.pi / 4, np.pi / 2, 2, 2.9])
def test_piers_longer_than_a_tile_are_joined_but_not_to_each_other(angle):
    apart = 8 * np.array([-np.sin(angle), np.cos(angle)])
    boxes = np.array([[*((200, 150) + side * apart), 280, 12, angle] for side in (-1, 1)])
    assert_once_and_whole(merge(boxes), boxes, least_iou=0.95)


def test_objects_at_the_scenes_own_edge_are_kept():
    boxes = np.array([[20, 5, 40, 10, 0], [380, 295, 40, 10, 0]])
    assert_once_and_whole(merge(boxes), boxes)


@pytest.mark.parametrize("scales", [(1,), (0.5, 1)])
def test_settled_objects_are_let_go_without_changing_the_result(monkeypatch, scales):
    monkeypatch.setattr(sweep, "_MOST_HELD", 60)
    monkeypatch.setattr(cutting, "_ROW_PIXELS", 1)
    monkeypatch.setattr(cutting, "_LEAST_SWATH_TILES", 2)
    parts = merge(parked(44, 20), shape=(920, 700), scales=scales)
    assert_once_and_whole(parts, parked(44, 20))
    assert max(map(len, parts)) < 0.75 * 44 * 20


def test_a_scene_without_detections_gives_one_empty_part():
    (part,) = merge(np.empty((0, 5)))
    assert part.polygons.shape == (0, 8)


def test_reading_ahead_keeps_order_and_errors_and_stays_near():
    made = []

    def items():
        for number in range(9):
            made.append(number)
            yield number
        raise ValueError("unreadable")

    with pytest.raises(ValueError, match="unreadable"):
        for expected, number in enumerate(read_ahead(items(), 2)):
            assert number == expected and len(made) <= number + 3
    assert number == 8
