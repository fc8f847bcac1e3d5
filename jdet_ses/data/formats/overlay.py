"""Lays vector layers over rasters: each polygon becomes a box in the pixels of those it is on."""

import re
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import shapely

from jdet_ses.data.formats.entries import BAD_LABEL, NOT_A_BOX, Entry, Labels, Place, Problem
from jdet_ses.data.formats.layers import Layer, read_layers
from jdet_ses.data.formats.listing import Listing, split_word
from jdet_ses.data.formats.text_records import folded
from jdet_ses.data.pixels.raster_files import RasterInfo, raster_info
from jdet_ses.errors import DataError

_CLASS_COLUMNS = ("class", "classname", "label", "labelname", "category", "categoryname", "type")
_MOST_NAMES = 20  # An attribute with more values than this names objects, not classes.
_ONE_CLASS = "object"
_NOWHERE = 1e10  # stands for a point that has no place in the raster's CRS


@dataclass(frozen=True)
class _Objects:
    """A layer's polygons, one for each part of a multipolygon. features: the index of each."""

    layer: Layer
    polygons: np.ndarray
    features: np.ndarray
    tree: shapely.STRtree
    names: dict[int, Any]

    def place(self, index: int) -> str:
        return f"{self.layer}: feature {self.features[index] + 1}"


def overlay(listing: Listing, files: list[Path], whole: bool) -> list[Entry]:
    """A layer with a raster's name labels that raster. Any other labels all that it overlaps.

    `whole`: whether all the layers are wanted, so that a polygon on no raster is a problem.
    """
    infos = {image: raster_info(image) for image in listing.images}
    rasters = {image: info for image, info in infos.items() if info.transform is not None}
    if not rasters:
        raise DataError(
            f"{files[0]}: found no georeferenced raster beside this layer. Put the GeoTIFF that it "
            "labels in the same folder, or give a folder that holds both."
        )
    stems: dict[str, list[Path]] = {}
    for image in rasters:
        stems.setdefault(folded(image.stem), []).append(image)
    layers = _labelling([layer for file in files for layer in read_layers(file)], listing.problems)
    shared = [layer for layer in layers if folded(layer.file.stem) not in stems]
    extents: dict[str | None, shapely.STRtree] = {}
    found: dict[Path, list[tuple[_Objects, np.ndarray]]] = {}
    images = list(rasters)
    for layer in layers:
        own = stems.get(folded(layer.file.stem))
        # ships.shp and planes.shp name their classes; tile_1.geojson and train.geojson do not.
        by_name = len(shared) > 1 and not own and not re.search(r"\d", layer.name)
        name = layer.name if by_name and not split_word(layer.name) else _ONE_CLASS
        objects = _objects(layer, name, listing.problems)
        if not own and layer.crs not in extents:
            extents[layer.crs] = shapely.STRtree([_extent(rasters[i], layer) for i in images])
        near = own or [images[i] for i in np.unique(extents[layer.crs].query(objects.polygons)[1])]
        placed = np.zeros(len(objects.polygons), bool)
        for image in near:
            on = _on_raster(objects, rasters[image])
            placed[on] = True
            if len(on) or own:
                found.setdefault(image, []).append((objects, on))
        if whole:
            _report_strays(objects, placed, listing.problems)
    places = _places({image: rasters[image] for image in images if image in found})
    return [
        Entry(
            image.stem,
            found[image][0][0].layer.file,
            partial(_read, found[image], rasters[image]),
            listing.split_of(image),
            image,
            place=place,
        )
        for image, place in places.items()
    ]


def _labelling(layers: list[Layer], problems: list[Problem]) -> list[Layer]:
    """Detections saved beside the labels are not labels, though they are if nothing else is."""
    drawn = [layer for layer in layers if "score" not in layer.columns] or layers
    problems += [
        Problem("layer of detections", f"{layer}: has a `score` attribute, so it is left out.")
        for layer in layers
        if layer not in drawn
    ]
    return drawn


def _objects(layer: Layer, default_name: str, problems: list[Problem]) -> _Objects:
    shapes = np.where(shapely.is_geometry(layer.shapes), layer.shapes, np.array(None))
    for index in np.flatnonzero(shapely.is_missing(shapes) | shapely.is_empty(shapes)):
        cause = layer.shapes[index]
        kind, cause = (BAD_LABEL, cause) if isinstance(cause, str) else (NOT_A_BOX, "empty shape")
        problems.append(Problem(kind, f"{layer}: feature {index + 1}: {cause}"))
    members, features = shapely.get_parts(shapes, return_index=True)
    parts, owners = shapely.get_parts(members, return_index=True)  # of a collection's members
    features, filled = features[owners], ~shapely.is_empty(parts)
    areal = shapely.get_type_id(parts) == shapely.GeometryType.POLYGON
    problems += [
        Problem(NOT_A_BOX, f"{layer}: feature {features[i] + 1}: {parts[i].geom_type.lower()}")
        for i in np.flatnonzero(filled & ~areal)
    ]
    polygons, features = parts[filled & areal], features[filled & areal]
    names = _class_column(layer)
    if names is None:
        names = dict.fromkeys(features.tolist(), default_name)
        if len(polygons) and layer.columns:
            message = (
                f"{layer}: every object is taken as {default_name!r}. For several classes, name "
                f"an attribute `class`; the layer has {', '.join(layer.columns):.200}."
            )
            problems.append(Problem("no class attribute", message))
    if layer.crs is None and len(polygons):
        message = f"{layer}: names no CRS, so it is taken to be in the raster's."
        problems.append(Problem("no CRS", message))
    return _Objects(layer, polygons, features, shapely.STRtree(polygons), names)


def _class_column(layer: Layer) -> dict[int, Any] | None:
    columns = {
        re.sub(r"[\W_]", "", key).lower(): values
        for key, values in layer.columns.items()
        if any(value is not None and value == value for value in values.values())
    }
    hinted = [key for key in columns if re.search("class|label|categor|type", key)]
    for key in (*_CLASS_COLUMNS, *hinted, "name"):
        values = columns.get(key)
        if values and (key in _CLASS_COLUMNS or len(set(map(str, values.values()))) <= _MOST_NAMES):
            return values
    return None


def _report_strays(objects: _Objects, placed: np.ndarray, problems: list[Problem]) -> None:
    if len(placed) and not placed.any():
        bounds = ", ".join(f"{value:.8g}" for value in shapely.total_bounds(objects.polygons))
        message = (
            f"{objects.layer}: none of its polygons lies on a raster. They span {bounds}. Check "
            "its CRS, and that x or longitude comes first; or move it out of the data set."
        )
        problems.append(Problem(BAD_LABEL, message))
    else:
        problems += [
            Problem("on no raster", f"{objects.place(index)}: left out.")
            for index in np.flatnonzero(~placed)
        ]


def _on_raster(objects: _Objects, info: RasterInfo) -> np.ndarray:
    near = np.sort(objects.tree.query(_extent(info, objects.layer)))
    inside = shapely.box(0, 0, info.width, info.height)
    return near[shapely.intersects(_in_pixels(objects, near, info), inside)]


def _read(found: list[tuple[_Objects, np.ndarray]], info: RasterInfo, labels: Labels) -> None:
    for objects, indices in found:
        flags = {key.lower(): values for key, values in objects.layer.columns.items()}
        for index, hull in zip(indices, _in_pixels(objects, indices, info), strict=True):
            feature = objects.features[index]
            flag = flags.get("difficult", {}).get(feature)
            with labels.at(objects.place(index)):
                points = shapely.get_coordinates(hull)
                labels.add(points, objects.names.get(feature), flag if flag == flag else 0)


def _in_pixels(objects: _Objects, indices: np.ndarray, info: RasterInfo) -> np.ndarray:
    """The polygons' convex hulls."""
    project = _projection(objects.layer.crs, info.crs, str(objects.layer))

    def move(points: np.ndarray) -> np.ndarray:
        mapped = np.column_stack(project.transform(*points.T))
        return _applied(~info.transform, np.nan_to_num(mapped, posinf=_NOWHERE, neginf=_NOWHERE))

    return shapely.convex_hull(shapely.transform(objects.polygons[indices], move))


def _applied(transform: Any, points: np.ndarray) -> np.ndarray:
    matrix = np.reshape(transform[:6], (2, 3))
    return points @ matrix[:, :2].T + matrix[:, 2]


def _extent(info: RasterInfo, layer: Layer) -> shapely.Geometry:
    return _footprint(info, layer.crs, str(layer)).envelope


def _footprint(info: RasterInfo, crs: Any, source: str) -> shapely.Geometry:
    """A raster's outline in another CRS, less any points that have no place there."""
    outline = shapely.box(0, 0, info.width, info.height).segmentize(
        max(info.width, info.height) / 32
    )
    x, y = _applied(info.transform, shapely.get_coordinates(outline)).T
    points = np.column_stack(_projection(info.crs, crs, source).transform(x, y))
    return shapely.multipoints(points[np.isfinite(points).all(axis=1)]).convex_hull


def _projection(source: Any, target: Any, place: str) -> pyproj.Transformer:
    """With x or longitude first on both sides, as GDAL's files and GeoJSON store them."""
    try:
        if not (source and target):
            return _transformer("", "")
        return _transformer(*(crs if isinstance(crs, str) else crs.wkt for crs in (source, target)))
    except pyproj.exceptions.ProjError as error:
        raise DataError(
            f"{place}: cannot convert between the layer's CRS and the raster's: {error!s:.200}. "
            "Export the layer in the raster's CRS."
        ) from error


@lru_cache(maxsize=64)
def _transformer(source: str, target: str) -> pyproj.Transformer:
    if source == target:
        return pyproj.Transformer.from_pipeline("+proj=noop")
    return pyproj.Transformer.from_crs(source, target, always_xy=True)


def _places(rasters: dict[Path, RasterInfo]) -> dict[Path, Place]:
    """Rasters that show the same ground are one scene, in the pixels of the first of them."""
    images = list(rasters)
    crs = next((info.crs for info in rasters.values() if info.crs), None)
    footprints = [_footprint(rasters[image], crs, str(image)) for image in images]
    # Neighbours in a grid touch, but share no pixel.
    cores = [
        shape.buffer(-0.5 * (shape.area / rasters[image].width / rasters[image].height) ** 0.5)
        for image, shape in zip(images, footprints, strict=True)
    ]
    tree, places = shapely.STRtree(cores), {}
    for number, first in enumerate(images):
        frame, waiting = rasters[first], [number]
        while waiting:
            if (image := images[index := waiting.pop()]) in places:
                continue
            info = rasters[image]
            outline = shapely.get_coordinates(_footprint(info, frame.crs, str(image)))
            x, y = _applied(~frame.transform, outline).T
            step = max(np.ptp(x) / info.width, np.ptp(y) / info.height)
            places[image] = Place(first.stem, *np.round([x.min(), y.min(), step], 6).tolist())
            waiting += tree.query(cores[index], "intersects").tolist()
    return places
