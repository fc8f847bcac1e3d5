from functools import reduce

import numpy as np
import pytest
import references as ref
from gradients import DTYPES, assert_close, check_op, randn

from jdet_ses.layers import SESLayer, probe, state
from jdet_ses.layers.ses import SES
from jdet_ses.ops.elementwise import cast
from jdet_ses.ops.windows import attend, window_difference, windows_on
from jdet_ses.runtime import jt

# height, width, window, stride: also maps narrower than the window's radius
MAPS = [(9, 8, 3, 1), (7, 10, 7, 2), (2, 3, 7, 1), (1, 4, 7, 2)]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("height", "width", "size", "stride"), MAPS)
def test_window_difference(height, width, size, stride, dtype):
    rng, windows = np.random.default_rng(0), windows_on(height, width, size, stride)

    def reference(queries, keys):
        differences = queries[:, :, :, None] - ref.reflected_windows(keys, size, stride)
        return differences.reshape(2, -1, size**2, 21)

    maps = [randn(rng, 2, *windows.output_size, 21), randn(rng, 2, height, width, 21)]
    check_op(lambda q, k: window_difference(q, k, windows, dtype), reference, maps, dtype=dtype)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("masks", "shared"), [(2, False), (21, False), (9, True)])
@pytest.mark.parametrize(("height", "width", "size", "stride"), MAPS)
def test_attend(height, width, size, stride, masks, shared, dtype):
    rng, windows = np.random.default_rng(0), windows_on(height, width, size, stride)
    rows, shape = 8 if shared else 8 * masks, (2, *windows.output_size, size**2, masks)
    check_op(
        lambda *operands: attend(*operands, windows)[0],
        lambda logits, *rest: ref.attend(logits.reshape(shape), *rest, size, stride),
        [
            2 * randn(rng, 2, shape[1] * shape[2], *shape[3:]),
            randn(rng, 2, height, width, 8 * masks),
        ],
        [randn(rng, rows, 1, 1, 8 + size**2), randn(rng, rows)],
        dtype,
    )


def test_softmax_survives_huge_logits():
    rng = np.random.default_rng(0)
    operands = [1e4 * randn(rng, 1, 6, 9, 17), randn(rng, 1, 2, 3, 136)]
    operands += [randn(rng, 136, 1, 1, 17), randn(rng, 136)]
    result, _ = attend(*map(jt.array, operands), windows_on(2, 3, 3, 1))
    expected = ref.attend(operands[0].reshape(1, 2, 3, 9, 17).astype(float), *operands[1:], 3, 1)
    assert_close(result.numpy(), expected, 1e-5)


@pytest.mark.parametrize(("size", "stride", "r3"), [(3, 1, 8), (7, 2, 8), (5, 1, 2)])
@pytest.mark.parametrize("kind", ["ses", "sa"])
def test_the_whole_layer_and_every_gradient(kind, size, stride, r3):
    rng, layer = np.random.default_rng(0), SES(48, 16, size, stride, layer=kind, r3=r3)
    shapes = {name: var.shape for name, var in state.learnable(layer).items()}

    def op(x, *parameters):
        for name, var in zip(shapes, parameters, strict=True):
            *path, last = name.split(".")
            setattr(reduce(getattr, path, layer), last, var)
        return layer(x)

    check_op(
        op,
        lambda x, *arrays: ref.ses_layer(x, dict(zip(shapes, arrays, strict=True)), size, stride),
        [randn(rng, 2, 6, 5, 48)],
        [0.5 * randn(rng, *shape) for shape in shapes.values()],
        tolerance=1e-4,
    )


def masks_of(layer, x, dtype="float32"):
    """(N, H, W, size, size, masks)."""
    with probe.recording() as records:
        layer(cast(jt.array(x), dtype))
    masks = records[0].read()[1].swapaxes(3, 4)
    return masks.reshape(*masks.shape[:3], layer.size, layer.size, -1)


@pytest.mark.parametrize("kind", ["ses", "sa"])
@pytest.mark.parametrize(
    "move",
    [
        lambda a, rows, cols: np.flip(a, cols),
        lambda a, rows, cols: np.flip(a, rows),
        lambda a, rows, cols: np.rot90(a, 1, (rows, cols)),
    ],
)
def test_only_ses_masks_follow_flips_and_quarter_turns(move, kind):
    state.seed(0)
    x, layer = 3 * randn(np.random.default_rng(0), 1, 8, 10, 64), SES(64, 16, 7, layer=kind)
    masks, moved = masks_of(layer, x), masks_of(layer, move(x, 1, 2).copy())
    assert_close(masks.sum((3, 4)), np.ones((1, 8, 10, 2)), 1e-5)
    assert masks.std() > 1e-3
    error = np.abs(moved - move(move(masks, 1, 2), 3, 4)).max() / masks.max()
    assert error < 1e-4 if kind == "ses" else error > 0.1


@pytest.mark.parametrize("dtype", DTYPES[1:])
def test_sa_tells_neighbours_apart_on_a_wide_map_in_bfloat16(dtype):
    state.seed(0)
    x, layer = np.zeros((1, 4, 512, 32), np.float32), SES(32, 8, 3, layer="sa")
    state.assign(layer.position.weight, np.float32([[9, 0], [-9, 0]]).reshape(2, 1, 1, 2))
    assert_close(masks_of(layer, x, dtype), masks_of(layer, x), 0.02)


@pytest.mark.parametrize(("noisy", "changes"), [((), False), (("v",), True), (("q", "k"), True)])
def test_only_the_chosen_projections_read_the_noisy_input(noisy, changes):
    rng, layer = np.random.default_rng(0), SES(32, 8, 3, noisy=noisy)
    x, other = (jt.array(randn(rng, 1, 5, 5, 32)) for _ in range(2))
    assert np.allclose(layer(x, other).numpy(), layer(x).numpy()) != changes
    if noisy == ("v",):  # with V's weights at zero, nothing reads it
        state.assign(layer.v.weight, np.zeros((8, 1, 1, 32), np.float32))
        np.testing.assert_array_equal(layer(x, other).numpy(), layer(x).numpy())


def test_ses_layer_replaces_a_conv_in_a_stock_nchw_network():
    state.seed(0)
    rng = np.random.default_rng(0)
    network = jt.nn.Sequential(SESLayer(32, 16, 3, stride=2, padding=1), jt.nn.ReLU())
    x, target = jt.array(randn(rng, 2, 32, 9, 6)), jt.array(rng.random((2, 16, 5, 3), np.float32))
    optimizer, losses = jt.optim.SGD(network.parameters(), lr=1.0), []
    for _ in range(20):
        loss = (network(x) - target).sqr().mean()
        optimizer.step(loss)
        losses.append(loss.item())
    assert losses[-1] < losses[0] / 2
    network.eval()
    assert_close(network(x[:1]).numpy(), network(x).numpy()[:1], 1e-5)


def test_impossible_layers_are_refused():
    with pytest.raises(ValueError, match="odd window"):
        SESLayer(32, 16, 4)
    with pytest.raises(ValueError, match="padding is 0"):
        SESLayer(32, 16, 3, padding=0)
    with pytest.raises(TypeError, match="but got float64"):
        SESLayer(32, 16, 3)(jt.empty((1, 32, 4, 4), "float64"))
