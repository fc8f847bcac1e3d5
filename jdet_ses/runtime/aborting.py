"""A rank that fails ends the whole job. Left alone, it would wait for the others as it exits."""

import ctypes
import os
import sys
from contextlib import suppress
from typing import Any, NoReturn


def abort(status: int) -> NoReturn:
    sys.stdout.flush()
    sys.stderr.flush()
    with suppress(AttributeError):  # MPI is not loaded yet, and a plain exit ends the job
        process, started = ctypes.CDLL(None), ctypes.c_int()
        process.MPI_Initialized(ctypes.byref(started))
        if started:
            process.MPI_Abort(process.ompi_mpi_comm_world, status)
    os._exit(status)


def abort_on_uncaught_errors() -> None:
    report = sys.excepthook

    def hook(*error: Any) -> None:
        report(*error)
        abort(1)

    sys.excepthook = hook
