"""The average earth mover's distance (AEMD) between sampling masks: SES-Net's equation 5."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import cv2
import numpy as np

ALPHA = 1 / 112


@dataclass(frozen=True)
class EquivarianceScore:
    """AEMD by transformation, over this many images. 0 is exact equivariance."""

    aemd: dict[str, float]
    images: int
    protocol: str

    def as_json(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Masks:
    """One layer's G masks at one centre.

    offsets: (G, P, 2), as (x, y) from the centre, in cells that are `cell_size` pixels wide.
    weights: (G, P); each mask's sum to 1.
    """

    offsets: np.ndarray
    weights: np.ndarray
    cell_size: int

    def moved(self, matrix: np.ndarray) -> "Masks":
        """What an exactly equivariant layer would give in the transformed image."""
        return Masks(self.offsets @ matrix.T, self.weights, self.cell_size)


@dataclass(frozen=True)
class View:
    """An image, a centre in it as (x, y) pixels, and there the masks of one stride's layers."""

    image: np.ndarray
    centre: np.ndarray
    layers: Sequence[Masks]


@dataclass(frozen=True)
class Comparison:
    """The same place before and after `matrix`, a transformation of the kind named."""

    transformation: str
    matrix: np.ndarray
    stride: int
    before: View
    after: View

    def aemd(self) -> float:
        """This image's term: the mean over masks, then over layers, times α."""
        layers = zip(self.before.layers, self.after.layers, strict=True)
        means = [earth_movers_distances(a.moved(self.matrix), b).mean() for a, b in layers]
        return ALPHA * float(np.mean(means))


def earth_movers_distances(first: Masks, second: Masks) -> np.ndarray:
    """(G,) Euclidean distances, in cells, between corresponding masks. It releases the GIL."""
    pairs = zip(_signatures(first), _signatures(second), strict=True)
    distances = np.array([cv2.EMD(a, b, cv2.DIST_L2)[0] for a, b in pairs])
    return distances.clip(min=0)  # rounding can leave one just below


def _signatures(masks: Masks) -> np.ndarray:
    """(G, P, 3) rows of weight, x and y."""
    rows = np.concatenate([masks.weights[..., None], masks.offsets], axis=2)
    return rows.astype(np.float32, order="C")
