"""Where the square tiles of a large image lie."""


def tile_starts(length: int, tile_size: int, overlap_pixels: int) -> list[int]:
    """Where tiles start along one side of an image, by the DOTA devkit's rule.

    Tiles start every `tile_size - overlap_pixels`. The first to reach the far edge is moved back
    to end on it, so a tile overhangs only an image that is smaller than itself.
    """
    if not 0 <= overlap_pixels < tile_size:
        raise ValueError(f"tiles of {tile_size} pixels cannot overlap by {overlap_pixels}")
    last = max(length - tile_size, 0)
    return [*range(0, last, tile_size - overlap_pixels), last]
