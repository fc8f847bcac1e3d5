"""Gradient clipping and optimiser steps, with no wait for the device."""

from collections.abc import Iterable, Sequence

import numpy as np

from jdet_ses.runtime import jt
from jdet_ses.runtime.arrays import to_var
from jdet_ses.runtime.kernel import SCALAR, launch, like

_HEADER = "optimizers.h"


def clip_factor(gradients: Iterable[jt.Var], clip: float | None) -> list[jt.Var]:
    """The factor that brings the gradients' global L2 norm down to `clip`, and that norm."""
    squares = to_var(np.zeros(1, np.float64))
    for gradient in gradients:
        (squares,) = launch(_HEADER, "add_squares", [gradient, squares], [like(squares)])
    return launch(_HEADER, "clip_factor", [squares], [SCALAR] * 2, clip or 0)


def optimizer_step(
    kind: str, gradient: jt.Var, factor: jt.Var, state: Sequence[jt.Var], *numbers: float
) -> list[jt.Var]:
    """The next `state`, a weight and then its moments, under `<kind>_step` of the header."""
    outputs = [like(var) for var in state]
    return launch(_HEADER, f"{kind}_step", [gradient, factor, *state], outputs, *numbers)
