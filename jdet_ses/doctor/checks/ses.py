"""The SES layer's kernels. Only together do they compute something that the paper names."""

from functools import reduce

import numpy as np

from jdet_ses.doctor import references as ref
from jdet_ses.doctor.comparison import assert_close, check_op, randn, read, require
from jdet_ses.doctor.registry import check
from jdet_ses.layers import state
from jdet_ses.layers.ses import SES
from jdet_ses.ops.elementwise import cast
from jdet_ses.runtime import jt

# height, width, window, stride: also maps narrower than the window's radius
MAPS = [(9, 8, 3, 1), (7, 10, 7, 2), (2, 3, 7, 1), (1, 4, 7, 2), (40, 5, 5, 1)]


def _check_layer(layer: SES, shape: tuple[int, ...], stored: bool = False) -> None:
    """The layer's output and every gradient, against the plain version."""
    rng = np.random.default_rng(0)
    shapes = {name: var.shape for name, var in state.learnable(layer).items()}
    statistics = {}
    if stored:
        state.set_training(layer, False)
        for name in layer.state_dict().keys() - shapes.keys():
            statistics[name] = 1 + np.arange(layer.state_dict()[name].numel(), dtype=np.float32) % 3
            state.assign(layer.state_dict()[name], statistics[name])

    def op(x: jt.Var, *parameters: jt.Var) -> jt.Var:
        for name, var in zip(shapes, parameters, strict=True):
            *path, last = name.split(".")
            setattr(reduce(getattr, path, layer), last, var)
        return layer(x)

    def reference(x: np.ndarray, *arrays: np.ndarray) -> np.ndarray:
        named = dict(zip(shapes, arrays, strict=True)) | statistics
        return ref.ses_layer(x, named, layer.size, layer.stride)

    parameters = [0.5 * randn(rng, *shape) for shape in shapes.values()]
    check_op(op, reference, [randn(rng, *shape)], parameters, tolerance=1e-4)


@check(case=MAPS, embedding=[True, False])
def ses_on_any_map(case: tuple[int, ...], embedding: bool) -> None:
    height, width, size, stride = case
    layer = SES(48, 16, size, stride, layer="ses" if embedding else "sa")
    _check_layer(layer, (3, height, width, 48))


@check(case=[(31, False, 8), (9, True, 8), (3, False, 2), (16, False, 8)])
def ses_at_widths_that_fill_every_kind_of_vector(case: tuple[int, bool, int]) -> None:
    masks, shared, r3 = case
    _check_layer(SES(31, masks * r3, 3, r2=1, r3=r3, shared_embedding=shared), (2, 4, 3, 31))


@check()
def ses_with_stored_statistics() -> None:
    _check_layer(SES(32, 16, 3, r2=4), (2, 6, 5, 32), stored=True)


@check(case=[(7, 4, 64), (3, 2, 256), (7, 1, 16)], dtype=["bfloat16"])
def ses_and_its_gradients_change_little(case: tuple[int, ...], dtype: str) -> None:
    """At these widths a CPU with bfloat16 takes γ's products in it."""
    state.seed(0)
    size, r2, filters = case
    rng, layer = np.random.default_rng(0), SES(64, filters, size, r2=r2)
    x, weights = jt.array(randn(rng, 1, 15, 11, 64)), jt.array(randn(rng, 1, 15, 11, filters))
    variables = [x, *(var for name, var in state.learnable(layer).items() if "weight" in name)]

    def results(dtype: str) -> list[np.ndarray]:
        y = cast(layer(cast(x, dtype)), "float32")
        return read(y, *jt.grad((y * weights).sum(), variables))

    pairs = zip(results(dtype), results("float32"), strict=True)
    errors = np.array([np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in pairs])
    # A gradient also has the ReLUs that flip.
    require(errors[0] < 0.01 and errors.max() < 0.12, f"the errors {errors} are small")


@check()
def ses_running_statistics_survive_a_large_mean() -> None:
    state.seed(0)
    x, layer = randn(np.random.default_rng(0), 2, 9, 8, 32), SES(32, 8, 5, 2, r2=4)
    state.assign(layer.q.bias, np.full(8, 300, np.float32))
    state.assign(layer.gamma_norm1.bias, np.full(8, 200, np.float32))
    _, p = _output_and_variables(layer, x)
    queries, keys = (ref.conv(x, p[f"{name}.weight"], p[f"{name}.bias"]) for name in "qk")
    first = queries[:, ::2, ::2, None] - ref.reflected_windows(keys, 5, 2)
    second = ref.batch_norm(first, 1, 200) @ p["gamma_conv1.weight"][:, 0, 0].T
    for norm, inputs in [("gamma_norm1", first), ("gamma_norm2", second)]:
        flat = inputs.reshape(-1, 8)
        assert_close(p[f"{norm}.running_mean"], 0.1 * flat.mean(0), 1e-5)
        assert_close(p[f"{norm}.running_var"] - 0.9, 0.1 * flat.var(0, ddof=1), 1e-3)


@check()
def ses_softmax_survives_huge_logits() -> None:
    state.seed(0)
    x, layer = randn(np.random.default_rng(0), 1, 4, 5, 32), SES(32, 136, 3)
    state.assign(layer.gamma_conv2.weight, 1e4 * layer.gamma_conv2.weight.numpy())
    y, p = _output_and_variables(layer, x)
    learned = {name: p[name] for name in state.learnable(layer)}
    assert_close(y, ref.ses_layer(x.astype(float), learned, 3, 1), 1e-2)


def _output_and_variables(layer: SES, x: np.ndarray) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    y, *arrays = read(layer(jt.array(x)), *layer.state_dict().values())
    return y, {name: a.astype(float) for name, a in zip(layer.state_dict(), arrays, strict=True)}
