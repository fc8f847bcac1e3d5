"""Calls a function of `kernels/` through `jittor.code`."""

import hashlib
import re
from collections.abc import Sequence
from functools import cache

from jdet_ses.runtime import jt
from jdet_ses.runtime.toolchain import KERNELS

Output = tuple[Sequence[int], str]  # shape and dtype
SCALAR: Output = ((1,), "float32")

_C_TYPES = {
    "float32": "float",
    "float64": "double",
    "bfloat16": "jd::bf16",
    "int32": "int32_t",
    "uint8": "uint8_t",
}


def like(var: jt.Var, dtype: str | None = None) -> Output:
    """An output of `var`'s shape."""
    return var.shape, dtype or var.dtype


def launch(
    header: str, function: str, inputs: Sequence[jt.Var], outputs: Sequence[Output], *numbers: float
) -> list[jt.Var]:
    """Queue `jd::function(inputs..., outputs..., numbers...)` on the current device.

    Source text is Jittor's compile key, so sizes and numbers stay out of it: a function compiles
    once for each combination of its tensors' ranks and dtypes. The outputs have no gradient.
    """
    shapes, dtypes = zip(*outputs, strict=True)
    source = _call(
        function,
        tuple(str(var.dtype) for var in inputs),
        tuple(map(str, dtypes)),
        len(numbers),
    )
    include = _include(header)
    results = jt.code(
        [tuple(shape) for shape in shapes],
        list(dtypes),
        list(inputs),
        cpu_header=include,
        cpu_src=source,
        cuda_header=include,
        cuda_src=source,
        data={f"n{i}": float(number) for i, number in enumerate(numbers)},
    )
    return [result.stop_grad() for result in results]


@cache
def absent(rank: int, dtype: str) -> jt.Var:
    """An empty tensor, for an optional operand: both cases then share one compiled kernel."""
    return jt.empty((0,) * rank, dtype).stop_grad()


@cache
def _call(function: str, inputs: tuple[str, ...], outputs: tuple[str, ...], numbers: int) -> str:
    arguments = [
        *(f"jd::Tensor<{_C_TYPES[dtype]}>(in{i})" for i, dtype in enumerate(inputs)),
        *(f"jd::Tensor<{_C_TYPES[dtype]}>(out{i})" for i, dtype in enumerate(outputs)),
        *(f'data["n{i}"]' for i in range(numbers)),
    ]
    return f"jd::{function}({', '.join(arguments)});"


@cache
def _include(header: str) -> str:
    """Jittor does not notice edits to the header, so its digest goes into the source text."""
    return f"#include <{header}>\n// {_digest(header)}\n"


@cache
def _digest(header: str) -> str:
    text = (KERNELS / header).read_text(encoding="utf-8")
    parts = [_digest(name) for name in re.findall(r'^#include "(.+)"', text, re.MULTILINE)]
    return hashlib.sha256("".join([text, *parts]).encode()).hexdigest()[:16]
