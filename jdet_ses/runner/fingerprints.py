"""Digests that change when data does, so that a stored score is known to be out of date."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from jdet_ses.data.imagenet import ImageFolders
from jdet_ses.data.tiled.tile_cache import scene_state
from jdet_ses.structures import Scene


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def files_digest(paths: Iterable[Path]) -> str:
    """Of the files' names, sizes and times of change."""
    statuses = ((path.name, path.stat()) for path in paths)
    return digest([(name, status.st_size, status.st_mtime_ns) for name, status in statuses])


def images_digest(images: ImageFolders) -> str:
    return digest(images.digest(), files_digest(map(images.path, range(len(images)))))


def scenes_digest(scenes: Iterable[Scene]) -> str:
    return digest(
        [(s.name, scene_state(s.image, s.annotations), *(s.window or ())) for s in scenes]
    )
