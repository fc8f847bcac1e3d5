"""How often each tile recurs in an epoch, so that rare classes are seen more."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from jdet_ses.config.data import DotaConfig
from jdet_ses.data.formats.dota_labels import class_key


def repeat_counts(
    classes: Sequence[set[int]], class_names: Sequence[str], config: DotaConfig
) -> np.ndarray:
    """Each tile's count, given the classes in each. The counts of the two rules multiply."""
    counts = _by_rarest_class(classes, config.balance)
    if config.repeats is None:
        return counts
    return counts * _by_class_lists(classes, class_names, config.repeats)


def _by_rarest_class(classes: Sequence[set[int]], balance: float) -> np.ndarray:
    tiles_with = Counter(label for present in classes for label in present)
    rarest = np.array([min(tiles_with[label] for label in present) for present in classes])
    factors = np.sqrt(balance * len(classes) / rarest).clip(min=1)
    # Rounding the running total spreads the fractions over the tiles without a random draw.
    whole, fractions = np.divmod(factors, 1)
    return (whole + np.diff(np.cumsum(fractions).round(), prepend=0)).astype(int)


def _by_class_lists(
    classes: Sequence[set[int]], class_names: Sequence[str], repeats: Mapping[str, tuple[int, int]]
) -> np.ndarray:
    """Gliding Vertex's rule, under which a tile recurs for each class that it holds."""
    by_key = {class_key(name): pair for name, pair in repeats.items()}
    counts = np.zeros(len(classes), int)
    for label, name in enumerate(class_names):
        times, extra = by_key.get(class_key(name), (1, 0))
        tiles = np.flatnonzero([label in present for present in classes])
        counts[tiles] += times
        counts[tiles[:extra]] += 1
    return counts
