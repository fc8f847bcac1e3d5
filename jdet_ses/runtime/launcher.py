"""Starts a command as several ranks on this machine."""

import ctypes
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from typing import IO

from jdet_ses.errors import SetupError
from jdet_ses.runtime.signals import handling_stops

_SET_PARENT_DEATH_SIGNAL = 1  # of prctl(2)
_prctl = ctypes.CDLL(None).prctl


def end_with_parent() -> None:
    _prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGTERM)


def mpirun(ranks: int) -> list[str]:
    program = shutil.which("mpirun")
    if program is None:
        raise SetupError(
            "Several devices need Open MPI, and mpirun was not found. Install it (on Debian: "
            "apt install libopenmpi-dev openmpi-bin)."
        )
    as_root = ["--allow-run-as-root"] if os.geteuid() == 0 else []  # as in most containers
    return [program, *as_root, "--oversubscribe", "--bind-to", "none", "-n", str(ranks)]


def run_ranks(ranks: int, arguments: Sequence[str], stdout: IO[str] | None = None) -> int:
    """Run Python with these arguments on each rank, and return the job's exit status.

    mpirun gives its ranks only a second after SIGINT or SIGTERM, so it gets a session of its own,
    and those reach it as SIGUSR1, which it passes on. A second Ctrl-C ends the job at once.
    """
    job = subprocess.Popen(
        [*mpirun(ranks), sys.executable, *arguments],
        stdin=subprocess.DEVNULL,
        stdout=stdout,
        start_new_session=True,
        preexec_fn=end_with_parent,
    )
    received: list[int] = []

    def forward(number: int) -> None:
        job.send_signal(signal.SIGTERM if signal.SIGINT in received else signal.SIGUSR1)
        received.append(number)

    with handling_stops(forward):
        status = job.wait()
    return 128 + received[0] if status and received else status
