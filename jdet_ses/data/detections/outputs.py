"""Where `predict` writes: the name of each output decides its format."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from jdet_ses.data.detections.detection_files import by_class, check_image_name, task1_writer
from jdet_ses.data.detections.gis_layers import Add, geojson_writer, geopackage_writer
from jdet_ses.data.pixels.georeference import Georeference
from jdet_ses.errors import DataError
from jdet_ses.structures import Detections

_GIS_WRITERS = {".geojson": geojson_writer, ".gpkg": geopackage_writer}
_UNWRITTEN = (".shp", ".kml", ".kmz", ".json", ".csv", ".txt", ".fgb", ".parquet")


@contextmanager
def open_outputs(
    paths: Sequence[Path], images: Mapping[str, Path], class_names: Sequence[str]
) -> Iterator[Add]:
    """Yield a function that adds an image's detections to every output.

    The outputs, and the images' fitness for them, are checked first, so no long work is wasted.
    """
    places: dict[str, Georeference] = {}
    writers: list[Callable[[str, Detections], None]] = []
    with ExitStack() as stack:
        for path in {path.resolve(): path for path in paths}.values():
            suffix = path.suffix.lower()
            if suffix in _GIS_WRITERS:
                places = places or {n: Georeference(image) for n, image in images.items()}
                writers.append(stack.enter_context(_GIS_WRITERS[suffix](path, places)))
            elif suffix in _UNWRITTEN and not path.is_dir():
                raise DataError(
                    f"{path}: {suffix} files are not written. Give a folder, or a name that ends "
                    "in .zip, .geojson or .gpkg."
                )
            else:
                for name in images:
                    check_image_name(name)
                writers.append(stack.enter_context(_task1(path, class_names)))

        def add(image: str, found: Detections) -> None:
            for write in writers if len(found) else ():
                write(image, found)

        yield add


@contextmanager
def _task1(path: Path, class_names: Sequence[str]) -> Iterator[Add]:
    with task1_writer(path, class_names) as add:
        yield lambda image, found: add(by_class({image: found}, class_names))
