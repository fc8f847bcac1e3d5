"""Checks an op and its gradients against a float64 NumPy reference."""

import numpy as np
import pytest

from jdet_ses.errors import ConfigError
from jdet_ses.ops.elementwise import cast
from jdet_ses.runtime import jt
from jdet_ses.runtime.precision import activation_dtype

try:
    DTYPES = ["float32", activation_dtype("bf16")]
except ConfigError as error:
    DTYPES = ["float32", pytest.param("bfloat16", marks=pytest.mark.skip(reason=str(error)))]


def randn(rng, *shape):
    """Values that bfloat16 holds exactly, so that both dtypes start from the reference's inputs."""
    values = rng.standard_normal(shape).astype(np.float32)
    return (values.view(np.uint32) & 0xFFFF0000).view(np.float32)


def assert_close(actual, expected, tolerance):
    assert actual.shape == expected.shape
    scale = np.abs(expected).max(initial=1e-3)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale, equal_nan=False)


def check_op(op, reference, activations, parameters=(), dtype="float32", tolerance=None):
    """Compare outputs, then each input's gradient with central differences along 3 directions.

    Both functions take the activations, which the op gets in `dtype`, and then the parameters.
    """
    tolerance = tolerance or {"float32": 2e-5, "bfloat16": 2e-2}[dtype]
    rng = np.random.default_rng(1)
    inputs = [np.asarray(array, np.float64) for array in (*activations, *parameters)]
    variables = [jt.array(array.astype(np.float32)) for array in inputs]
    count = len(activations)
    result = cast(
        op(*(cast(var, dtype) for var in variables[:count]), *variables[count:]), "float32"
    )
    expected = reference(*inputs)
    weights = randn(rng, *expected.shape)
    gradients = jt.grad((result * jt.array(weights)).sum(), variables)
    jt.sync([result, *gradients])
    assert_close(result.numpy(), expected, tolerance)

    def slope(index, direction, step=1e-7):
        ahead, behind = (
            reference(*inputs[:index], inputs[index] + sign * direction, *inputs[index + 1 :])
            for sign in (step, -step)
        )
        return ((ahead - behind) * weights).sum() / (2 * step)

    gradients = [gradient.numpy() for gradient in gradients]
    floor = 0.05 * min(np.linalg.norm(weights), max(map(np.linalg.norm, gradients)))
    for index, gradient in enumerate(gradients):
        assert gradient.shape == inputs[index].shape
        for _ in range(3):
            direction = rng.standard_normal(gradient.shape)
            error = abs((gradient * direction).sum() - slope(index, direction))
            assert error <= 3 * tolerance * max(np.linalg.norm(gradient), floor), f"input {index}"
