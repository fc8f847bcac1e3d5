"""Confusion matrices. Only the cells in use are kept, since there may be thousands of classes."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np


@dataclass(frozen=True)
class Confusion:
    """How often each labelled class was taken for each class.

    cells: (P, 3) rows of the labelled class, the predicted class and a count, largest first.
    The index len(class_names) is a detector's background.
    """

    class_names: tuple[str, ...]
    cells: np.ndarray

    @classmethod
    def of(cls, class_names: tuple[str, ...], labelled: np.ndarray, predicted: np.ndarray) -> Self:
        pairs, counts = np.unique(
            np.column_stack([labelled, predicted]), axis=0, return_counts=True
        )
        return cls(
            class_names, np.column_stack([pairs, counts])[np.argsort(-counts, kind="stable")]
        )

    @property
    def mix_ups(self) -> np.ndarray:
        """The cells in which one class was taken for another."""
        labelled, predicted, _ = self.cells.T
        both = np.maximum(labelled, predicted) < len(self.class_names)
        return self.cells[both & (labelled != predicted)]

    def as_json(self) -> list[dict[str, Any]]:
        names = [*self.class_names, None]
        return [
            {"labelled": names[labelled], "predicted": names[predicted], "count": count}
            for labelled, predicted, count in self.cells.tolist()
        ]
