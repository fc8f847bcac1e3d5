import numpy as np
import pytest

from jdet_ses.doctor.comparison import assert_close, randn
from jdet_ses.errors import ConfigError
from jdet_ses.layers import SESLayer, probe, state
from jdet_ses.layers.ses import SES
from jdet_ses.ops.elementwise import cast
from jdet_ses.runtime import jt
from jdet_ses.runtime.precision import activation_dtype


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


def test_sa_tells_neighbours_apart_on_a_wide_map_in_bfloat16():
    try:
        dtype = activation_dtype("bf16")
    except ConfigError as error:
        pytest.skip(str(error))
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
