"""Boxes and quadrilaterals that are hard on geometry kernels."""

import numpy as np

FAMILIES = (
    "random", "identical", "collinear", "swapped", "nested", "sliver", "zero_size", "upright",
    "touching", "tiny",
)  # fmt: skip


def objects(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """Boxes as a batch holds them, on a 130×100 image."""
    low, high = [0, 0, 5, 4, -np.pi / 4], [130, 100, 60, 35, 3 * np.pi / 4]
    return rng.uniform(low, high, (*shape, 5)).astype(np.float32)


def random_boxes(
    rng: np.random.Generator, count: int, extent: float = 200, sizes: tuple[float, float] = (4, 80)
) -> np.ndarray:
    centres, sides = rng.uniform(0, extent, (count, 2)), rng.uniform(*sizes, (count, 2))
    return np.column_stack([centres, sides, rng.uniform(-7, 7, count)])


def box_pairs(family: str, count: int = 61) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    a = random_boxes(rng, count)
    b = a.copy()
    along = np.column_stack([np.cos(a[:, 4]), np.sin(a[:, 4])])
    match family:
        case "random":
            b = random_boxes(rng, count + 6)
        case "collinear":
            b[:, :2] += along * rng.uniform(-20, 20, (count, 1))
            b[:, 2] += 1
        case "swapped":
            b = a[:, [0, 1, 3, 2, 4]] + [0, 0, 0, 0, np.pi / 2]
        case "nested":
            b[:, 2:4] *= rng.uniform(0.1, 1, (count, 2))
        case "sliver":
            a[:, 2:4] = b[:, 2:4] = 1000, 0.01
            b[:, 4] += rng.uniform(-2e-5, 2e-5, count)
        case "zero_size":
            a[::2, 2] = b[::3, 3] = 0
        case "upright":
            a, b = (random_boxes(rng, count, 40, (4, 20)).round() for _ in range(2))
            a[:, 4], b[:, 4] = 0, b[:, 4] * np.pi / 2
        case "touching":
            b[:, :2] += along * a[:, 2:3]
        case "tiny":
            a, b = (random_boxes(rng, count, 0.02, (0.002, 0.01)) for _ in range(2))
    return a, b


def darts(rng: np.random.Generator, count: int, extent: float = 100) -> np.ndarray:
    """Non-convex quadrilaterals, in either direction and from any corner."""
    triangles = rng.uniform(0, extent, (count, 1, 2)) + rng.uniform(-40, 40, (count, 3, 2))
    inner = (rng.dirichlet([2, 2, 2], count)[..., None] * triangles).sum(1, keepdims=True)
    quads = np.concatenate([triangles, inner], 1)
    return np.stack([np.roll(quad, i, 0) for i, quad in enumerate(quads)]).reshape(-1, 8)
