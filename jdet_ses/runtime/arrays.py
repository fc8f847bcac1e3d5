"""Moves arrays between NumPy and Jittor without changing them."""

import numpy as np

from jdet_ses.runtime import jt


def to_var(array: np.ndarray) -> jt.Var:
    """A constant of the array's own dtype. `jt.array` alone would narrow float64."""
    narrowing, jt.flags.auto_convert_64_to_32 = jt.flags.auto_convert_64_to_32, 0
    try:
        return jt.array(np.ascontiguousarray(array)).stop_grad()
    finally:
        jt.flags.auto_convert_64_to_32 = narrowing


def to_array(var: jt.Var) -> np.ndarray:
    """The values of a result that nothing else will use, without a copy on the CPU."""
    return var.numpy() if jt.flags.use_cuda or not var.numel() else var.data
