"""A comparison as a row of a Markdown table, and as JSON."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from harness.bench import Result
from harness.checks import Check
from harness.race import Entry, best

_COLUMNS = "Work", "Ours", "Peer", "Ratio", "Target", "Best peer", "Memory: ours, peer", "Check"
HEADER = f"| {' | '.join(_COLUMNS)} |\n{'|---' * len(_COLUMNS)}|"
_NONE = "–"


@dataclass(frozen=True)
class Target:
    """Bounds on the ratio, which is the peer's time over ours unless `longest` is given."""

    faster: float | None = None
    longest: float | None = None  # our time over the peer's
    memory_share: float | None = None  # of the peer's
    most_bytes: int | None = None


@dataclass(frozen=True)
class Row:
    """`check` covers our side or the pair as a whole; each entry also has its own."""

    work: str
    ours: Result | None
    entries: Sequence[Entry] = ()
    target: Target | None = None
    check: Check | None = None
    note: str = ""

    @property
    def peer(self) -> Entry | None:
        return best(self.entries) if self.entries else None

    @property
    def checks(self) -> list[Check]:
        return [check for check in (self.check, self.peer and self.peer.check) if check]

    @property
    def failed(self) -> bool:
        """A check failed, or an installed peer broke. A missed target is no failure."""
        peer = self.peer.result if self.peer else None
        broke = peer is not None and peer.problem and not (peer.missing or peer.stopped_at)
        return bool(broke) or not all(check.passed for check in self.checks)

    @property
    def ratio(self) -> float | None:
        """None unless the checks passed. If the peer was stopped, it is a lower bound."""
        if self.ours is None or self.peer is None or self.failed or self.peer.result.missing:
            return None
        speedup = (self.peer.result.stopped_at or self.peer.result.seconds) / self.ours.seconds
        return 1 / speedup if self.target and self.target.longest else speedup

    def markdown(self) -> str:
        peer = self.peer.result if self.peer else None
        bound = "over " if peer and peer.stopped_at else ""
        ratio = _NONE if self.ratio is None else f"{bound}{_figure(self.ratio)}×"
        if self.ratio is not None and self.target and self.target.longest:
            ratio += " as long"
        remarks = [("" if check.passed else "**FAILED** ") + check.text for check in self.checks]
        remarks += [
            f"{entry.name}: {entry.result.problem or 'failed the check'}"
            for entry in self.entries
            if entry.result.problem or not (entry.passed or entry is self.peer)
            if entry is self.peer or not peer.problem or entry.result.problem != peer.problem
        ]
        cells = (
            self.work,
            _time(self.ours),
            _time(peer),
            ratio,
            self._verdicts(),
            self.peer.name if self.peer and not peer.missing else _NONE,
            f"{_memory(self.ours)}, {_memory(peer)}",
            "; ".join(filter(None, dict.fromkeys([*remarks, self.note]))) or _NONE,
        )
        return f"| {' | '.join(' '.join(cell.replace('|', '/').split()) for cell in cells)} |"

    def as_json(self) -> dict[str, Any]:
        return {
            "work": self.work,
            "ours": self.ours and _result_json(self.ours),
            "best_peer": self.peer and self.peer.name,
            "peers": [
                {"name": entry.name, "check": entry.check and asdict(entry.check)}
                | _result_json(entry.result)
                for entry in self.entries
            ],
            "ratio": self.ratio,
            "target": self.target and asdict(self.target),
            "check": self.check and asdict(self.check),
            "failed": self.failed,
            "note": self.note,
        }

    def _verdicts(self) -> str:
        target, ratio, verdicts = self.target or Target(), self.ratio, {}
        if target.faster:
            verdicts[f"{target.faster:g}×"] = ratio and ratio >= target.faster
        if target.longest:
            verdicts[f"under {target.longest:g}×"] = ratio and ratio <= target.longest
        if target.memory_share:
            verdicts[f"{target.memory_share:.0%} of the memory"] = ratio and (
                self.ours.memory <= target.memory_share * self.peer.result.memory
            )
        if target.most_bytes:
            verdicts[f"under {_megabytes(target.most_bytes)}"] = (
                self.ours.memory < target.most_bytes
            )
        words = {None: "", True: ": met", False: ": **missed**"}
        return "; ".join(text + words[met] for text, met in verdicts.items()) or _NONE


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")


def _time(result: Result | None) -> str:
    if result is None:
        return _NONE
    if result.stopped_at:
        return f"over {result.stopped_at:g} s"
    if result.problem:
        return "not measured"
    seconds = result.seconds
    return f"{_figure(seconds)} s" if seconds >= 1 else f"{_figure(seconds * 1e3)} ms"


def _megabytes(count: int) -> str:
    return f"{count / 1e6:,.0f} MB" if count >= 1e7 else f"{count / 1e6:.1f} MB"


def _memory(result: Result | None) -> str:
    return _NONE if result is None or result.memory is None else _megabytes(result.memory)


def _result_json(result: Result) -> dict[str, Any]:
    fields = "times", "first", "memory", "problem", "stopped_at"
    return {name: getattr(result, name) for name in fields}
