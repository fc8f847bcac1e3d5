"""Notices a run that has stopped giving finite numbers, and says where."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np

from jdet_ses.errors import DivergenceError
from jdet_ses.runtime import ranks

log = logging.getLogger(__name__)

MOST_IN_A_ROW = 5
_NAMED_IMAGES = 8
_REMEDY = "Start again with a lower train.lr, or with train.clip set."


class Watch:
    """Counts the skipped steps in a row. Every rank must show it every step."""

    def __init__(self) -> None:
        self.in_a_row = 0

    def see(self, step: int, faults: Sequence[str], sources: Sequence[str]) -> list[str]:
        """Returns all the ranks' images, if the step was skipped."""
        self.in_a_row = self.in_a_row + 1 if faults else 0
        if not faults:
            return []
        images = [source for own in ranks.gather(sources) for source in own]
        more = len(images) - _NAMED_IMAGES
        cause = f"not finite were {', '.join(faults)}, on {', '.join(images[:_NAMED_IMAGES])}"
        cause += f" and {more} more" if more > 0 else ""
        if self.in_a_row >= MOST_IN_A_ROW:
            raise DivergenceError(
                f"Training diverged at step {step - self.in_a_row + 1}, and {self.in_a_row} steps "
                f"in a row were skipped. In the last, {cause}. Nothing was saved since. {_REMEDY}"
            )
        log.warning("Step %d was skipped: %s.", step, cause)
        return images


def require_finite(arrays: Mapping[str, np.ndarray], step: int) -> None:
    """A fused ReLU can turn NaN into 0, so a finite loss does not vouch for the weights."""
    for name, array in arrays.items():
        if not np.isfinite(array).all():
            remedy = _REMEDY if step else "Choose other starting weights."
            raise DivergenceError(
                f"{name} is not finite at step {step}, so nothing was saved. {remedy}"
            )
