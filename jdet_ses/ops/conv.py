"""Convolution through oneDNN or cuDNN, with its scale, bias, residual and ReLU fused."""

import numpy as np

from jdet_ses.ops import tally
from jdet_ses.ops.checks import require_shape
from jdet_ses.runtime import jt
from jdet_ses.runtime.arrays import to_var
from jdet_ses.runtime.kernel import absent, launch, like

_BLOCK = 64  # oneDNN pads a filter's channels to a divisor of this
_MOST_SIZES = 5  # the levels of a pyramid


class Filters:
    """Makes a convolution's filter: its weights, scaled, in the activations' dtype."""

    def get(self, weight: jt.Var, scale: jt.Var, x: jt.Var) -> tuple[jt.Var, jt.Var]:
        """The filter for `x`, and the `kept` of `kernels/conv.h`."""
        dtype, kept = str(x.dtype), absent(1, "uint8")
        if dtype == "float32" and not scale.numel():
            return weight, kept
        operands, outputs = [weight, scale], [like(weight, dtype)]
        return launch("conv_operands.h", "make_filter", operands, outputs)[0], kept


class KeptFilters(Filters):
    """For one convolution whose weights, scale and dtype never change again."""

    def __init__(self) -> None:
        self._filter: jt.Var | None = None
        self._kept: dict[tuple[int, int], jt.Var] = {}  # oneDNN's layout depends on the map's size

    def get(self, weight: jt.Var, scale: jt.Var, x: jt.Var) -> tuple[jt.Var, jt.Var]:
        if self._filter is None:
            self._filter = super().get(weight, scale, x)[0]
        size = x.shape[1], x.shape[2]
        if not jt.flags.use_cuda and size not in self._kept and len(self._kept) < _MOST_SIZES:
            filters, rows, cols, channels = weight.shape
            blocks = -(-filters // _BLOCK) * -(-channels // _BLOCK) * rows * cols
            room = _BLOCK + blocks * _BLOCK**2 * (4 if str(x.dtype) == "float32" else 2)
            self._kept[size] = to_var(np.zeros(room, np.uint8))
        return self._filter, self._kept.get(size, absent(1, "uint8"))


FRESH_FILTERS = Filters()


def conv2d(
    x: jt.Var,
    weight: jt.Var,
    bias: jt.Var | None = None,
    *,
    stride: int = 1,
    scale: jt.Var | None = None,
    residual: jt.Var | None = None,
    relu: bool = False,
    columns: bool = False,
    source: Filters = FRESH_FILTERS,
) -> jt.Var:
    """relu(scale · conv(x, weight) + bias + residual), zero-padded by half the kernel.

    x: (N, H, W, C). weight: (O, k, k, C) float32 with k odd. scale and bias: (O,) float32.
    With `columns`, x is (N, H′, W′, k²C) and already holds each window's taps, row by row.
    The result has x's dtype.
    """
    if str(x.dtype) not in ("float32", "bfloat16") or str(weight.dtype) != "float32":
        raise TypeError(
            "A convolution takes float32 or bfloat16 inputs and float32 weights, "
            f"but got {x.dtype} and {weight.dtype}."
        )
    if columns:
        weight, stride = weight.reshape(weight.shape[0], 1, 1, -1), 1
    filters, size, _, channels = weight.shape
    require_shape("x", x, None, None, None, channels)
    images, height, width, _ = x.shape
    shape = (images, -(-height // stride), -(-width // stride), filters)
    if residual is not None:
        require_shape("residual", residual, *shape)
    for name, vector in (("bias", bias), ("scale", scale)):
        if vector is not None:
            require_shape(name, vector, filters)
    tally.record(images * shape[1] * shape[2] * weight.numel())
    return _Conv.apply(x, weight, scale, bias, residual, shape, (stride, size // 2), relu, source)


class _Conv(jt.Function):
    def execute(
        self,
        x: jt.Var,
        weight: jt.Var,
        scale: jt.Var | None,
        bias: jt.Var | None,
        residual: jt.Var | None,
        shape: tuple[int, ...],
        stride_and_padding: tuple[int, int],
        relu: bool,
        source: Filters,
    ) -> jt.Var:
        dtype, nothing = str(x.dtype), absent(1, "float32")
        self.x, self.weight, self.geometry = x, weight, stride_and_padding
        self.given = [operand is not None for operand in (scale, bias, residual)]
        self.scale = nothing if scale is None else scale
        self.filter, kept = source.get(weight, self.scale, x)
        operands = [
            x,
            self.filter,
            nothing if bias is None else bias,
            absent(4, dtype) if residual is None else residual,
            kept,
        ]
        (y,) = launch("conv.h", "conv_forward", operands, [(shape, dtype)], *self.geometry, relu)
        self.rectified = y if relu else absent(4, dtype)
        return y

    def grad(self, dy: jt.Var) -> list[jt.Var | None]:
        # Jittor is lazy, so gradients that nothing asks for are never computed.
        outputs = [like(self.rectified), ((dy.shape[3],), "float32")]
        passed, dbias = launch(
            "conv_operands.h", "conv_backward_output", [dy, self.rectified], outputs
        )
        if self.rectified.numel():
            dy = passed
        (dx,) = launch(
            "conv.h", "conv_backward_data", [dy, self.filter], [like(self.x)], *self.geometry
        )
        dweight, dscale = launch(
            "conv.h",
            "conv_backward_weight",
            [dy, self.x, self.weight, self.scale],
            [like(self.weight), like(self.scale)],
            *self.geometry,
        )
        optional = zip((dscale, dbias, dy), self.given, strict=True)
        return [dx, dweight, *(gradient if given else None for gradient, given in optional)]
