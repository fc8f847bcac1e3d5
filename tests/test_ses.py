from functools import reduce

import numpy as np
import pytest
import references as ref
from gradients import DTYPES, assert_close, check_op, randn

from jdet_ses.layers import SESLayer, probe, state
from jdet_ses.layers.ses import SES
from jdet_ses.ops.elementwise import cast, regroup
from jdet_ses.runtime import jt

# height, width, window, stride: also maps narrower than the window's radius
MAPS = [(9, 8, 3, 1), (7, 10, 7, 2), (2, 3, 7, 1), (1, 4, 7, 2), (40, 5, 5, 1)]


def check_layer(layer, shape, stored=False):
    """The layer's output and every gradient, against the plain version."""
    rng = np.random.default_rng(0)
    shapes = {name: var.shape for name, var in state.learnable(layer).items()}
    statistics = {}
    if stored:
        state.set_training(layer, False)
        for name in layer.state_dict().keys() - shapes.keys():
            statistics[name] = 1 + np.arange(layer.state_dict()[name].numel(), dtype=np.float32) % 3
            state.assign(layer.state_dict()[name], statistics[name])

    def op(x, *parameters):
        for name, var in zip(shapes, parameters, strict=True):
            *path, last = name.split(".")
            setattr(reduce(getattr, path, layer), last, var)
        return layer(x)

    def reference(x, *arrays):
        named = dict(zip(shapes, arrays, strict=True)) | statistics
        return ref.ses_layer(x, named, layer.size, layer.stride)

    parameters = [0.5 * randn(rng, *shape) for shape in shapes.values()]
    check_op(op, reference, [randn(rng, *shape)], parameters, tolerance=1e-4)


@pytest.mark.parametrize("kind", ["ses", "sa"])
@pytest.mark.parametrize(("height", "width", "size", "stride"), MAPS)
def test_the_layer_on_any_map(height, width, size, stride, kind):
    check_layer(SES(48, 16, size, stride, layer=kind), (3, height, width, 48))


@pytest.mark.parametrize(
    ("masks", "shared", "r3"), [(31, False, 8), (9, True, 8), (3, False, 2), (16, False, 8)]
)
def test_the_layer_at_widths_that_fill_every_kind_of_vector(masks, shared, r3):
    check_layer(SES(31, masks * r3, 3, r2=1, r3=r3, shared_embedding=shared), (2, 4, 3, 31))


def test_the_layer_with_stored_statistics():
    check_layer(SES(32, 16, 3, r2=4), (2, 6, 5, 32), stored=True)


@pytest.mark.parametrize("dtype", DTYPES)
def test_regrouping_channels(dtype):
    check_op(
        lambda x: regroup(x, 3, "float32"),
        lambda x: x.reshape(2, 4, 5, 3, 8).swapaxes(3, 4).reshape(x.shape),
        [randn(np.random.default_rng(0), 2, 4, 5, 24)],
        dtype=dtype,
    )


@pytest.mark.parametrize("dtype", DTYPES[1:])
@pytest.mark.parametrize(("size", "r2", "filters"), [(7, 4, 64), (3, 2, 256), (7, 1, 16)])
def test_bfloat16_changes_the_layer_and_its_gradients_little(size, r2, filters, dtype):
    """At these widths a CPU with bfloat16 takes γ's products in it."""
    state.seed(0)
    rng, layer = np.random.default_rng(0), SES(64, filters, size, r2=r2)
    x, weights = jt.array(randn(rng, 1, 15, 11, 64)), jt.array(randn(rng, 1, 15, 11, filters))
    variables = [x, *(var for name, var in state.learnable(layer).items() if "weight" in name)]

    def results(dtype):
        y = cast(layer(cast(x, dtype)), "float32")
        return [var.numpy() for var in (y, *jt.grad((y * weights).sum(), variables))]

    errors = [
        np.linalg.norm(a - b) / np.linalg.norm(b)
        for a, b in zip(results(dtype), results("float32"), strict=True)
    ]
    assert errors[0] < 0.01 and max(errors) < 0.12  # a gradient also has the ReLUs that flip


def test_gammas_running_statistics_survive_a_large_mean():
    rng, layer = np.random.default_rng(0), SES(32, 8, 5, 2, r2=4)
    state.assign(layer.q.bias, np.full(8, 300, np.float32))
    state.assign(layer.gamma_norm1.bias, np.full(8, 200, np.float32))
    x, p = (
        randn(rng, 2, 9, 8, 32),
        {k: v.numpy().astype(float) for k, v in layer.state_dict().items()},
    )
    layer(jt.array(x)).sync()
    queries, keys = (ref.conv(x, p[f"{name}.weight"], p[f"{name}.bias"]) for name in "qk")
    first = queries[:, ::2, ::2, None] - ref.reflected_windows(keys, 5, 2)
    second = ref.batch_norm(first, 1, 200) @ p["gamma_conv1.weight"][:, 0, 0].T
    for norm, inputs in [(layer.gamma_norm1, first), (layer.gamma_norm2, second)]:
        flat = inputs.reshape(-1, 8)
        assert_close(norm.running_mean.numpy(), 0.1 * flat.mean(0), 1e-5)
        assert_close(norm.running_var.numpy() - 0.9, 0.1 * flat.var(0, ddof=1), 1e-3)


def test_softmax_survives_huge_logits():
    state.seed(0)
    x, layer = randn(np.random.default_rng(0), 1, 4, 5, 32), SES(32, 136, 3)
    state.assign(layer.gamma_conv2.weight, 1e4 * layer.gamma_conv2.weight.numpy())
    p = {name: var.numpy() for name, var in state.learnable(layer).items()}
    assert_close(layer(jt.array(x)).numpy(), ref.ses_layer(x.astype(float), p, 3, 1), 1e-2)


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
