"""Part of a data set, such as one process's share of the validation images."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jdet_ses.data.loader import Dataset
from jdet_ses.structures import Sample


@dataclass(frozen=True)
class Subset:
    whole: Dataset
    indices: Sequence[int]

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.whole.class_names

    def __len__(self) -> int:
        return len(self.indices)

    def sample(self, index: int, rng: np.random.Generator) -> Sample:
        return self.whole.sample(self.indices[index], rng)
