import numpy as np
import pytest
from gradients import assert_close
from references import corners, objects, shapely_iou

from jdet_ses.geometry.gliding import from_gliding, to_gliding
from jdet_ses.models import gliding, retinanet, s2anet
from jdet_ses.runtime import jt

CODERS = {"s2anet": s2anet.CODER, "gliding": gliding.CODER, **retinanet.CODERS}


def formula(name, a, g):
    def wrap(angle, start=np.pi / 2):
        return (angle + start) % np.pi - start

    offset = g[0] - a[0] + 1j * (g[1] - a[1])
    if name in ("s2anet", "cr3"):
        offset = offset * np.exp(-1j * a[4])
    deltas = np.array([offset.real / a[2], offset.imag / a[3], *np.log(g[2:4] / a[2:4])])
    if name == "gliding":
        return deltas * [[10], [10], [5], [5]]
    turns = {
        "s2anet": wrap(g[4] - a[4], np.pi / 4) / np.pi,
        "cr3": wrap(g[4] - a[4]),
        "plain": wrap(g[4]) - wrap(a[4]),
    }
    return [*deltas, turns[name]]


@pytest.mark.parametrize("name", CODERS)
def test_each_coder_follows_its_formula_and_inverts(name):
    rng, coder = np.random.default_rng(0), CODERS[name]
    anchors, boxes = objects(rng, 2, 40), objects(rng, 2, 6)
    if name == "gliding":
        anchors[..., 4] = boxes[..., 4] = 0
    matches, labels = rng.integers(-2, 6, (2, 40), np.int32), rng.integers(0, 9, (2, 6), np.int32)
    classes, deltas = coder.encode(*map(jt.array, (anchors, matches, boxes, labels)))
    positive, image = matches >= 0, np.arange(2)[:, None]
    np.testing.assert_array_equal(
        classes.numpy(), np.where(positive, labels[image, matches], matches)
    )
    a, g = anchors[positive].T.astype(float), boxes[image, matches][positive].T
    np.testing.assert_allclose(deltas.numpy()[positive].T, formula(name, a, g), atol=5e-5)
    assert not deltas.numpy()[~positive].any()
    decoded = coder.decode(jt.array(anchors), deltas).numpy()
    np.testing.assert_allclose(decoded[positive].T, g, atol=1e-4)


def test_decoding_clamps_sizes_and_takes_several_deltas_for_an_anchor():
    anchors = np.float32([[[0, 0, 10, 10, 0], [7, 0, 20, 20, 0]]])
    deltas = np.float32([[[0, 0, 99, -99, 0], [0] * 5] * 2])
    boxes = s2anet.CODER.decode(jt.array(anchors), jt.array(deltas), np.log(5)).numpy()
    expected = [[0, 0, 50, 2], [0, 0, 10, 10], [7, 0, 100, 4], [7, 0, 20, 20]]
    assert_close(boxes[0, :, :4], np.array(expected), 1e-5)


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
