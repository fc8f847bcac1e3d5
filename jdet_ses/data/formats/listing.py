"""The files at and under the path that a user gave, and the splits that their names imply."""

import logging
import os
import re
from collections.abc import Iterator
from copy import copy
from functools import cached_property
from pathlib import Path, PurePosixPath

from jdet_ses.data.formats.documents import glimpse
from jdet_ses.data.formats.entries import Problem
from jdet_ses.errors import DataError

log = logging.getLogger(__name__)

MAX_DEPTH = 6
MAX_FILES = 3_000_000

LABEL_FOLDER = re.compile(
    r"(.*[-_ ])?(labels?(txt)?|ann(otation|file)?s?|txts?|gt)([-_ ].*)?", re.I
)
_SPLIT = re.compile(
    r"(?P<prefix>.*[-_ .])?(?P<word>trainval|train|val|test)(ing|id|idation)?"
    r"(\d{4})?([-_ ]?(set|data|split|images|labels|annotations|coco))?",
    re.I,
)
_XML_ROOT = re.compile(rb"<([A-Za-z_][\w.-]*)")
_XML_COMMENT = re.compile(rb"<!--.*?(-->|$)", re.S)


def split_word(name: str) -> str | None:
    """`train`, `val`, `test` or `trainval`, for names such as Valid and instances_train2017."""
    return match["word"].lower() if (match := _SPLIT.fullmatch(name)) else None


def bare_split_word(name: str) -> str | None:
    """The same, for a name that says nothing else: `val2017`, but not `my_test`."""
    match = _SPLIT.fullmatch(name)
    return match["word"].lower() if match and not match["prefix"] else None


def listed_path(text: str) -> PurePosixPath:
    """A path as a label file gives it, perhaps from Windows. It is compared, never opened."""
    return PurePosixPath(text.strip().replace("\\", "/"))


def is_clutter(name: str) -> bool:
    """Whether a file or folder is hidden, or is what macOS adds to a zip."""
    return name.startswith(".") or name == "__MACOSX"


class Listing:
    """`path` is a label file or a folder. Readers add the problems that concern no one image."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_folder = path.is_dir()
        self.folder = path if self.is_folder else path.parent
        self.problems: list[Problem] = []

    def afresh(self) -> "Listing":
        """The same files, with a list of problems of its own."""
        twin = copy(self)
        twin.problems = []
        return twin

    def files(self, *suffixes: str) -> list[Path]:
        return [file for file in self._files if file.suffix.lower() in suffixes]

    def nearby(self, *suffixes: str) -> list[Path]:
        """Such files where a label file's images may be: also beside the path and its folder."""
        return [file for file in self._nearby if file.suffix.lower() in suffixes]

    @cached_property
    def images(self) -> list[Path]:
        from jdet_ses.data.pixels.images import IMAGE_SUFFIXES

        return self.nearby(*IMAGE_SUFFIXES)

    def xml_files(self, root_tag: str) -> list[Path]:
        return [file for file, tag in self._xml_roots.items() if tag == root_tag]

    def split_of(self, file: Path) -> str | None:
        """The split that the outermost of a file's folders below the path names."""
        if not file.is_relative_to(self.folder):
            return None
        return next(filter(None, map(split_word, file.relative_to(self.folder).parts[:-1])), None)

    @cached_property
    def _files(self) -> list[Path]:
        return _walk(self.path, MAX_DEPTH) if self.is_folder else [self.path]

    @cached_property
    def _nearby(self) -> list[Path]:
        for up, folder in enumerate([self.folder.absolute(), self.folder.absolute().parent], 1):
            if LABEL_FOLDER.fullmatch(folder.name) and not self._holds_images():
                return _walk(Path(os.path.normpath(self.folder.joinpath(*[".."] * up))), 3)
        return self._files if self.is_folder else _walk(self.folder, 3)

    def _holds_images(self) -> bool:
        from jdet_ses.data.pixels.images import IMAGE_SUFFIXES, image_names

        if self.is_folder:
            return bool(self.files(*IMAGE_SUFFIXES))
        return bool(image_names(self.folder)) or (self.folder / "images").is_dir()

    @cached_property
    def _xml_roots(self) -> dict[Path, str]:
        starts = {
            file: _XML_ROOT.search(_XML_COMMENT.sub(b"", glimpse(file)))
            for file in self.files(".xml")
        }
        return {file: start[1].decode() for file, start in starts.items() if start}


def _walk(root: Path, depth: int) -> list[Path]:
    files = []
    for file in _files_under(root, depth, frozenset()):
        files.append(file)
        if len(files) > MAX_FILES:
            raise DataError(
                f"{root}: holds over {MAX_FILES:,} files. Give the data set's own folder."
            )
    return files


def _files_under(folder: Path, depth: int, above: frozenset[Path]) -> Iterator[Path]:
    """In order of name, without hidden ones. Links are followed unless they lead back."""
    if (real := folder.resolve()) in above:
        return
    try:
        with os.scandir(folder) as listed:
            found = sorted((entry.name, entry.is_dir()) for entry in listed)
    except OSError as error:
        log.warning("%s: left out, as it cannot be listed: %s.", folder, error.strerror)
        return
    for name, is_folder in found:
        if is_clutter(name):
            continue
        if not is_folder:
            yield folder / name
        elif depth:
            yield from _files_under(folder / name, depth - 1, above | {real})
