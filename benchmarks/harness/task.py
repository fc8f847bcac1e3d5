"""What a job hands to the worker that runs it.

A job is a function of JSON arguments. It returns a `Task` to be timed, or else just arrays.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

Arrays = Mapping[str, Any]


@dataclass(frozen=True)
class Task:
    """Work whose inputs are in memory. `run` returns only when the device has finished.

    outputs: turns the first run's result into the arrays that are checked, outside the timing.
    rival: other work, timed in turns with `run`.
    compiles: the first run leaves a compiler in memory, which is not counted.
    spawns: `run` starts a command, and the memory is that command's whole peak.
    """

    run: Callable[[], Any]
    outputs: Callable[[Any], Arrays] = dict
    rival: Callable[[], Any] | None = None
    compiles: bool = False
    spawns: bool = False


def read_arrays(path: str | Path) -> dict[str, np.ndarray]:
    with np.load(path) as stored:
        return dict(stored)
