"""Finds a peer's fastest settings among those that pass the check."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from harness.bench import Bench, Result
from harness.checks import Check, Judge
from harness.settings import Settings


@dataclass(frozen=True)
class Entry:
    """One peer with one set of settings. It has a check unless its job had a problem."""

    name: str
    result: Result
    check: Check | None = None

    @property
    def passed(self) -> bool:
        return self.check is not None and self.check.passed

    @property
    def rank(self) -> tuple[int, float]:
        """Sorts the fastest that passed first, and then those that say the most."""
        if self.check is not None:
            return (0 if self.passed else 2), self.result.seconds
        if self.result.stopped_at is not None:
            return 1, self.result.stopped_at
        return (4 if self.result.missing else 3), math.inf


def enter(name: str, result: Result, judge: Judge) -> Entry:
    return Entry(name, result, None if result.problem else judge(result.outputs))


def best(entries: Iterable[Entry]) -> Entry:
    return min(entries, key=lambda entry: entry.rank)


def race_torch(
    bench: Bench,
    name: str,
    job: str,
    arguments: Mapping[str, Any],
    judge: Judge,
    *,
    trial: Mapping[str, Any] | None = None,
    bf16: bool = True,
    fp32: bool = True,
    compiled: Settings | None = None,
) -> list[Entry]:
    """Rank the eager settings, time the best that passes, and then try it with torch.compile.

    Ranking starts with every setting on, and turns each off in turn where that is faster. It uses
    the `trial` arguments, for a smaller input, if there are any. `bf16` and `fp32` say which
    precisions take part. `compiled` fixes the settings to compile, so that rows can share code.
    """
    results: dict[tuple[Settings, bool], Result] = {}

    def run(settings: Settings, small: bool = False) -> Result:
        key = settings, small and trial is not None
        if key not in results:
            chosen = {**arguments, **trial} if key[1] else arguments
            results[key] = bench.peer(job, settings=vars(settings), **chosen)
        return results[key]

    def trial_seconds(settings: Settings) -> float:
        result = run(settings, small=True)
        return math.inf if result.problem else result.seconds

    def entry(settings: Settings) -> Entry:
        return enter(f"{name}, {settings}", run(settings), judge)

    start = Settings(bench.device, channels_last=True, bf16=bf16)
    if (result := run(start, small=True)).missing:
        return [Entry(name, result)]
    tried = {start, replace(start, bf16=not fp32)}
    tried.add(replace(min(tried, key=trial_seconds), channels_last=False))
    for settings in sorted(tried, key=trial_seconds):
        if entry(settings).passed:
            if bench.compile:
                run(replace(compiled or settings, compile=True))
            break
    return [entry(settings) for settings, small in list(results) if not small]
