"""Whether two sides computed the same thing. NaN never passes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from harness.task import Arrays


@dataclass(frozen=True)
class Check:
    passed: bool
    text: str

    def __and__(self, other: "Check") -> "Check":
        return Check(self.passed and other.passed, f"{self.text}; {other.text}")


Judge = Callable[[Arrays], Check]


def relative_error(found: np.ndarray, expected: np.ndarray) -> float:
    """The norm of the difference over the norm of what was expected."""
    if np.shape(found) != np.shape(expected) or not np.size(expected):
        return np.inf
    found, expected = np.asarray(found, np.float64), np.asarray(expected, np.float64)
    error = np.linalg.norm(found - expected) / max(np.linalg.norm(expected), 1e-30)
    return float(error) if np.isfinite(error) else np.inf


def close(
    what: str, found: Arrays, expected: Arrays, tolerance: float, names: Iterable[str] = ()
) -> Check:
    """Each of the named arrays, or of all the expected ones, is within the tolerance."""
    errors = {name: relative_error(found.get(name), expected[name]) for name in names or expected}
    worst = max(errors, key=errors.__getitem__)
    if errors[worst] <= tolerance:
        return Check(True, f"{what} within {errors[worst]:.0e}")
    return Check(False, f"{what}: {worst} is off by {errors[worst]:.1e}, over {tolerance:g}")
