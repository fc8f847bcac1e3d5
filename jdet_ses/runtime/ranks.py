"""Work that the ranks of a job do together. With one rank, none of it touches MPI.

Every rank must make the same calls in the same order, whatever its data holds.
"""

import os
import pickle
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import numpy as np

from jdet_ses.errors import SetupError
from jdet_ses.runtime import jt
from jdet_ses.runtime.aborting import abort_on_uncaught_errors
from jdet_ses.runtime.kernel import Output, absent, launch
from jdet_ses.runtime.mpi import start_mpi, start_nccl
from jdet_ses.runtime.placement import placement

Value = TypeVar("Value")


@dataclass(frozen=True)
class Part:
    """This rank's images in a batch: the number of its first, and their share of all."""

    first: int = 0
    share: float = 1.0


_part = Part()


def part() -> Part:
    return _part


@contextmanager
def holding(own: Part) -> Iterator[None]:
    """Batch statistics and counts that are queued in this block are those of the whole batch."""
    global _part
    _part = own
    try:
        yield
    finally:
        _part = Part()


@cache
def join() -> None:
    """Meet the other ranks, if there are any."""
    if placement().ranks == 1:
        return
    abort_on_uncaught_errors()
    on_gpu = gather(bool(jt.flags.use_cuda))
    if any(on_gpu) and not all(on_gpu):
        raise SetupError(
            f"Rank {on_gpu.index(False)} of {len(on_gpu)} has no GPU, and others have. Start at "
            "most as many ranks on a machine as it has visible GPUs."
        )
    if all(on_gpu):
        gpus = gather((socket.gethostname(), os.environ.get("CUDA_VISIBLE_DEVICES")))
        if len(set(gpus)) < len(gpus):
            raise SetupError(
                "Several ranks on a machine see the same GPU number, which NCCL cannot use. Make "
                "a GPU visible for each rank; under Slurm, use --gpus-per-node or --gpu-bind=none."
            )
        start_nccl()


def total(var: jt.Var) -> jt.Var:
    """Queue the sum of a float32 or float64 tensor over the ranks. It has no gradient."""
    if placement().ranks == 1:
        return var
    return start_mpi().ops.mpi_all_reduce(var, "add").stop_grad()


def over_batch(var: jt.Var) -> jt.Var:
    """`total`, if the batch is spread over the ranks."""
    return var if _part.share == 1 else total(var)


def own_share_of_total(var: jt.Var) -> jt.Var:
    return var if _part.share == 1 else total(var) * _part.share


def launch_over_ranks(
    sums: int,
    header: str,
    function: str,
    inputs: Sequence[jt.Var],
    outputs: Sequence[Output],
    *numbers: float,
) -> list[jt.Var]:
    """`launch` a kernel that takes this many sums over the batch. See `kernels/batch_sums.h`."""
    pooled, share = absent(1, "float64"), _part.share if sums else 1
    if share != 1:
        empty = [((0,) * len(shape), dtype) for shape, dtype in outputs]
        own = [*empty, ((sums,), "float64")]
        pooled = total(launch(header, function, [*inputs, pooled], own, *numbers, share)[-1])
    whole = [*outputs, ((0,), "float64")]
    return launch(header, function, [*inputs, pooled], whole, *numbers, share)[:-1]


def broadcast(value: Any, root: int = 0) -> Any:
    """The root's value, on every rank."""
    place = placement()
    if place.ranks == 1:
        return value
    mpi, sending = start_mpi(), place.rank == root
    packed = np.frombuffer(bytearray(pickle.dumps(value) if sending else b""), np.uint8)
    length = np.array([len(packed)], np.int64).view(np.uint8)  # Jittor would narrow an int64
    mpi.broadcast(length, root)
    if not sending:
        packed = np.empty(length.view(np.int64)[0], np.uint8)
    for start in range(0, len(packed), 2**30):  # MPI counts in 32 bits
        mpi.broadcast(packed[start : start + 2**30], root)
    return value if sending else pickle.loads(packed.data)


def gather(value: Value) -> list[Value]:
    """Every rank's value, in order, on every rank."""
    return [broadcast(value, root) for root in range(placement().ranks)]
