import numpy as np
import pytest

from jdet_ses.data.augment import centre_crop, flip, random_resized_crop, rotate
from jdet_ses.geometry.boxes import polygons_to_boxes, wrap_angle
from jdet_ses.structures import Sample


@pytest.fixture
def tile():
    """A label in an empty corner, and a bright bar right of the centre."""
    image = np.zeros((64, 64, 3), np.uint8)
    image[28:34, 40:56] = 255
    polygons = np.array([[0, 0, 6, 0, 6, 4, 0, 4], [40, 28, 56, 28, 56, 34, 40, 34]], float)
    return Sample(image, np.array([3, 7]), polygons)


def assert_label_is_on_the_bar(sample, atol):
    weights = sample.image[..., 0] / sample.image[..., 0].sum()
    ys, xs = np.indices(weights.shape) + 0.5
    (box,) = polygons_to_boxes(sample.polygons[sample.labels == 7])
    np.testing.assert_allclose(
        box[:4], [(weights * xs).sum(), (weights * ys).sum(), 16, 6], atol=atol
    )


def test_flip_moves_labels_with_pixels(tile):
    assert_label_is_on_the_bar(flip(tile), atol=1e-9)
    assert_label_is_on_the_bar(tile, atol=1e-9)
    np.testing.assert_array_equal(flip(tile).image, tile.image[:, ::-1])


@pytest.mark.parametrize("degrees", [30, 60, 120, 150, -45])
def test_rotation_is_anticlockwise_and_drops_labels_with_their_boxes(tile, degrees):
    turned = rotate(tile, degrees)
    assert turned.labels.tolist() == [7]
    assert_label_is_on_the_bar(turned, atol=0.05)
    angle = polygons_to_boxes(turned.polygons)[0, 4]
    assert np.sin(angle - wrap_angle(-np.radians(degrees))) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("turns", [-1, 0, 1, 2, 3, 4])
def test_quarter_turns_are_exact(tile, turns):
    turned = rotate(tile, 90.0 * turns)
    np.testing.assert_array_equal(turned.image, np.rot90(tile.image, turns))
    np.testing.assert_array_equal(turned.polygons, turned.polygons.round())
    assert turned.labels.tolist() == [3, 7]
    assert_label_is_on_the_bar(turned, atol=1e-9)


def test_random_crops_span_the_allowed_areas_and_shapes():
    ys, xs = np.indices((200, 200), np.uint8)
    image, rng = np.dstack([xs, ys, ys]), np.random.default_rng(0)
    crops = np.array([random_resized_crop(image, 100, 0.25, rng) for _ in range(100)])
    widths, heights, _ = np.ptp(crops, axis=(1, 2)).T + 1.0
    areas, ratios = widths * heights / 200**2, widths / heights
    assert 0.24 < areas.min() < 0.3 and areas.max() > 0.85
    assert 0.73 < ratios.min() < 0.8 and 1.25 < ratios.max() < 1.36


@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (900, 2), (30, 36)])
def test_crops_take_any_shape(shape):
    image = np.full((*shape, 3), 9, np.uint8)
    random = random_resized_crop(image, 32, 0.5, np.random.default_rng(0))
    np.testing.assert_array_equal([random, centre_crop(image, 32, 0.1)], np.full((2, 32, 32, 3), 9))


def test_shrinking_is_antialiased():
    stripes = np.zeros((500, 500, 3), np.uint8)
    stripes[:, ::2] = 255
    assert random_resized_crop(stripes, 32, 0.5, np.random.default_rng(0)).std() < 12
    assert centre_crop(stripes, 32, 0.875).std() < 12


def test_centre_crop_takes_224_of_256():
    image = np.random.default_rng(0).integers(0, 256, (256, 300, 3), np.uint8)
    np.testing.assert_array_equal(centre_crop(image, 224, 0.875), image[16:240, 38:262])
