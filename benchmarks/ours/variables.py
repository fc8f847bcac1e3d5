"""Moves our side's values to and from files, and waits for the device."""

from collections.abc import Sequence

import numpy as np
from harness.task import read_arrays

from jdet_ses.engine.weights import load_strictly
from jdet_ses.ops.elementwise import cast
from jdet_ses.runtime import jt
from jdet_ses.runtime.arrays import to_var


def finished(values: Sequence[jt.Var]) -> Sequence[jt.Var]:
    """The same values, once they and everything else queued have been computed."""
    jt.sync(list(values))
    jt.sync_all(True)
    return values


def resident(array: np.ndarray, dtype: str = "float32") -> jt.Var:
    return finished([cast(to_var(array), dtype)])[0]


def as_array(var: jt.Var) -> np.ndarray:
    return cast(var, "float32").numpy()


def load_weights(module: jt.Module, path: str) -> None:
    load_strictly(module.state_dict(), read_arrays(path), path)
    jt.sync_all(True)


def varied_weights(module: jt.Module) -> dict[str, np.ndarray]:
    """The module's weights, with every bias and statistic moved so that a mix-up would show."""
    rng, weights = np.random.default_rng(0), {}
    for name, var in module.state_dict().items():
        weights[name] = var.numpy()
        if var.ndim == 1:
            weights[name] = weights[name] + rng.uniform(-0.1, 0.1, var.numel()).astype(np.float32)
    return weights
