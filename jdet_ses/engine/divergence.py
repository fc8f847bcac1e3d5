"""Notices a run that has stopped giving finite numbers, and says where."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np

from jdet_ses.engine.build import Model
from jdet_ses.engine.step import trial
from jdet_ses.errors import DivergenceError
from jdet_ses.runtime import ranks
from jdet_ses.structures import Batch

log = logging.getLogger(__name__)

MOST_IN_A_ROW = 5
_NAMED_IMAGES = 8
_REMEDY = "Start again with a lower train.lr, or with train.clip set."


class Watch:
    """Every rank must show it every step after `start`."""

    def __init__(self, start: int) -> None:
        self._start, self._in_a_row = start, 0
        self._last_good: Batch | None = None

    def see(self, step: int, faults: Sequence[str], passes: Sequence[Batch]) -> list[str]:
        """Returns all the ranks' images, if the step was skipped."""
        if not faults:
            self._in_a_row, self._last_good = 0, passes[0]
            return []
        self._in_a_row += 1
        own = [source for batch in passes for source in batch.sources]
        images = [source for sources in ranks.gather(own) for source in sources]
        more = len(images) - _NAMED_IMAGES
        cause = f"not finite were {', '.join(faults)}, on {', '.join(images[:_NAMED_IMAGES])}"
        cause += f" and {more} more" if more > 0 else ""
        if self._in_a_row >= MOST_IN_A_ROW:
            raise DivergenceError(
                f"Training diverged at step {step - self._in_a_row + 1}, and {self._in_a_row} "
                f"steps in a row were skipped. In the last, {cause}. {_REMEDY}"
            )
        log.warning("Step %d was skipped: %s.", step, cause)
        return images

    def vouch_for(self, model: Model, step: int) -> None:
        """A finite update can ruin the weights, so try them on a batch that worked."""
        if self._last_good is None:
            if not self._start:
                raise DivergenceError(f"Every step was skipped, so nothing was saved. {_REMEDY}")
        elif faults := trial(model, self._last_good).faults:
            raise DivergenceError(
                f"Training diverged by step {step}: not finite were {', '.join(faults)}, on images "
                f"that had worked. Those weights were not saved. {_REMEDY}"
            )


def require_finite(arrays: Mapping[str, np.ndarray], step: int) -> None:
    """A fused ReLU can turn NaN into 0, so a finite loss does not vouch for the weights."""
    for name, array in arrays.items():
        if not np.isfinite(array).all():
            remedy = _REMEDY if step else "Choose other starting weights."
            raise DivergenceError(
                f"{name} is not finite at step {step}, so nothing was saved. {remedy}"
            )
