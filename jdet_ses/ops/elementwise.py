"""Casts, sums, joins and noise on whole tensors."""

from collections.abc import Sequence
from functools import reduce

from jdet_ses.ops.checks import require_shape
from jdet_ses.runtime import jt, ranks
from jdet_ses.runtime.kernel import absent, launch, like

_HEADER = "elementwise.h"


def cast(x: jt.Var, dtype: str) -> jt.Var:
    """Convert between float32 and bfloat16, rounding to nearest."""
    return x if str(x.dtype) == dtype else _Cast.apply(x, dtype)


def regroup(x: jt.Var, height: int, dtype: str) -> jt.Var:
    """Cast, and reorder the last axis from (height, width) to (width, height)."""
    if x.shape[-1] % height:
        raise ValueError(f"{x.shape[-1]} channels do not divide into {height} groups.")
    return _Regroup.apply(x, height, dtype)


def fork(x: jt.Var, count: int = 2) -> list[jt.Var]:
    """`count` views of x. Use each once: their gradients are summed by our kernel, not Jittor's."""
    return _Fork.apply(x, count)


def add(a: jt.Var, b: jt.Var) -> jt.Var:
    """a + b, without a gradient."""
    require_shape("b", b, *a.shape)
    return launch(_HEADER, "add", [a, b], [like(a)])[0]


def join(parts: Sequence[jt.Var]) -> jt.Var:
    """Concatenate (N, ·, D) tensors along their second axis. The largest should come first."""
    joined = parts[-1]
    for part in reversed(parts[:-1]):
        require_shape("A part", part, joined.shape[0], None, joined.shape[2])
        joined = _Join.apply(part, joined)
    return joined


def as_vector(parts: Sequence[jt.Var]) -> jt.Var:
    """All the parts' values, one after another."""
    return join([part.reshape(1, -1, 1) for part in parts]).reshape(-1)


def split(x: jt.Var, widths: Sequence[int], height: int = 1) -> Sequence[jt.Var]:
    """Cut (N, H, W, C) channels into up to three float32 parts, and `regroup` the first."""
    require_shape("x", x, None, None, None, sum(widths))
    if not 0 < len(widths) <= 3 or widths[0] % height:
        raise ValueError(f"Cannot cut {list(widths)} channels, the first in {height} groups.")
    return _Split.apply(x, tuple(widths), height)


def standardize(pixels: jt.Var, mean: jt.Var, deviation: jt.Var, dtype: str) -> jt.Var:
    """(pixels − mean) / deviation for uint8 (N, H, W, C) images."""
    require_shape("The images", pixels, None, None, None, mean.numel())
    operands = [pixels, mean, deviation]
    return launch(_HEADER, "standardize", operands, [like(pixels, dtype)])[0]


def add_noise(x: jt.Var, variance: float, seed: int) -> jt.Var:
    """x plus Gaussian noise that depends on a seed below 2**53 and on its place in the batch."""
    return _AddNoise.apply(x, variance, seed)


class _Cast(jt.Function):
    def execute(self, x: jt.Var, dtype: str) -> jt.Var:
        self.dtype = x.dtype
        return launch(_HEADER, "cast", [x], [like(x, dtype)])[0]

    def grad(self, dy: jt.Var) -> jt.Var:
        return launch(_HEADER, "cast", [dy], [like(dy, self.dtype)])[0]


class _Regroup(jt.Function):
    def execute(self, x: jt.Var, height: int, dtype: str) -> jt.Var:
        self.input, self.width = like(x), x.shape[-1] // height
        return launch(_HEADER, "regroup", [x], [like(x, dtype)], height)[0]

    def grad(self, dy: jt.Var) -> list[jt.Var]:
        return launch(_HEADER, "regroup", [dy], [self.input], self.width)


class _Fork(jt.Function):
    def execute(self, x: jt.Var, count: int) -> list[jt.Var]:
        return [x] * count

    def grad(self, *gradients: jt.Var | None) -> jt.Var:
        return reduce(add, [gradient for gradient in gradients if gradient is not None])


class _Join(jt.Function):
    def execute(self, a: jt.Var, b: jt.Var) -> jt.Var:
        self.inputs = [like(a), like(b)]
        output = ((a.shape[0], a.shape[1] + b.shape[1], a.shape[2]), a.dtype)
        return launch(_HEADER, "join", [a, b], [output])[0]

    def grad(self, dy: jt.Var) -> list[jt.Var]:
        return launch(_HEADER, "join_backward", [dy], self.inputs)


class _Split(jt.Function):
    def execute(self, x: jt.Var, widths: tuple[int, ...], height: int) -> list[jt.Var]:
        self.input, self.height = like(x), height
        self.missing = [absent(4, "float32")] * (3 - len(widths))
        outputs = [((*x.shape[:3], width), "float32") for width in widths]
        parts = launch(_HEADER, "split", [x], [*outputs, *map(like, self.missing)], height)
        return parts[: len(widths)]

    def grad(self, *gradients: jt.Var) -> list[jt.Var]:
        operands = [*gradients, *self.missing]
        return launch(_HEADER, "split_backward", operands, [self.input], self.height)


class _AddNoise(jt.Function):
    def execute(self, x: jt.Var, variance: float, seed: int) -> jt.Var:
        return launch(
            _HEADER, "add_noise", [x], [like(x)], variance**0.5, seed, ranks.part().first
        )[0]

    def grad(self, dy: jt.Var) -> jt.Var:
        return dy
