"""Counts the multiply-adds of the convolutions and window averages that a block queues."""

from collections.abc import Iterator
from contextlib import contextmanager

_tallies: list[list[int]] = []


@contextmanager
def counting() -> Iterator[list[int]]:
    _tallies.append([])
    try:
        yield _tallies[-1]
    finally:
        _tallies.pop()


def record(multiply_adds: int) -> None:
    for tally in _tallies:
        tally.append(multiply_adds)
