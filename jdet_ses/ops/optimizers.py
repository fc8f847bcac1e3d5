"""Gradient clipping and optimiser steps, with no wait for the device."""

from collections.abc import Iterable, Sequence

import numpy as np

from jdet_ses.runtime import jt
from jdet_ses.runtime.arrays import to_var
from jdet_ses.runtime.kernel import SCALAR, absent, launch, like

_HEADER = "optimizers.h"


def clip_factor(
    gradients: Iterable[jt.Var], clip: float | None, losses: jt.Var | None = None
) -> list[jt.Var]:
    """The factor that brings the gradients' global L2 norm down to `clip`, and that norm.

    The factor is NaN, which skips the update, if the norm or any of the (K,) losses is not finite.
    """
    squares = to_var(np.zeros(1, np.float64))
    for gradient in gradients:
        (squares,) = launch(_HEADER, "add_squares", [gradient, squares], [like(squares)])
    operands = [squares, absent(1, "float32") if losses is None else losses]
    return launch(_HEADER, "clip_factor", operands, [SCALAR] * 2, clip or 0)


def optimizer_step(
    kind: str, gradient: jt.Var, factor: jt.Var, state: Sequence[jt.Var], *numbers: float
) -> list[jt.Var]:
    """The next `state`, a weight and then its moments, under `<kind>_step` of the header."""
    outputs = [like(var) for var in state]
    return launch(_HEADER, f"{kind}_step", [gradient, factor, *state], outputs, *numbers)


def unless_skipped(factor: jt.Var, before: jt.Var, moved: jt.Var) -> jt.Var:
    """`moved`, or `before` if the factor skips the update."""
    return launch(_HEADER, "unless_skipped", [factor, before, moved], [like(before)])[0]
