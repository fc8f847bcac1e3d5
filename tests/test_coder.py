import numpy as np
import pytest

from jdet_ses.doctor.references import corners, shapely_iou
from jdet_ses.doctor.shapes import objects
from jdet_ses.geometry.gliding import from_gliding, to_gliding


def test_gliding_offsets_of_a_known_rectangle():
    polygon = np.array([[10, 0, 40, 30, 30, 40, 0, 10]], float)
    for start in range(4):
        for order in (1, -1):
            moved = np.roll(polygon.reshape(4, 2), start, 0)[::order].reshape(1, 8)
            boxes, offsets, obliquities = to_gliding(moved)
            np.testing.assert_allclose(boxes, [[20, 20, 40, 40, 0]], atol=1e-4)
            np.testing.assert_allclose(offsets, [[0.25, 0.75, 0.25, 0.75]], atol=1e-5)
            np.testing.assert_allclose(obliquities, [600 / 1600], atol=1e-5)


@pytest.mark.parametrize("angle", [0, 1e-5, -1e-5, np.pi / 2, np.pi - 1e-5])
def test_an_upright_box_has_all_offsets_at_one(angle):
    _, offsets, obliquities = to_gliding(corners([[900, 700, 8, 8, angle], [9, 7, 200, 3, angle]]))
    np.testing.assert_allclose([*offsets.ravel(), *obliquities], 1, atol=2e-3)


def test_gliding_inverts_at_every_angle():
    boxes = objects(np.random.default_rng(0), 200)
    boxes[:20, 4] = np.linspace(-2e-3, 2e-3, 20)  # where only some corners tie
    upright, offsets, obliquities = to_gliding(corners(boxes))
    exact = from_gliding(upright, offsets, obliquities * 0)
    assert np.diag(shapely_iou(exact, corners(boxes))).min() > 0.997  # ties span 0.01 px
    square = obliquities > 0.8
    chosen = from_gliding(upright, offsets, obliquities)
    np.testing.assert_allclose(
        chosen, np.where(square[:, None], corners(upright), exact), atol=1e-9
    )
    assert 20 < square.sum() < 100


def test_gliding_padding_stays_empty():
    boxes, offsets, obliquities = to_gliding(np.zeros((2, 8)))
    assert not boxes.any() and np.isfinite([*offsets.ravel(), *obliquities]).all()
