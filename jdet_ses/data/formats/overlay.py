"""Lays vector layers over rasters: each polygon becomes a box in the pixels of those it is on."""

import re
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import shapely

from jdet_ses.data.formats.entries import BAD_LABEL, Entry, Labels, Problem
from jdet_ses.data.formats.footprints import extent_in, in_pixels, scene_places
from jdet_ses.data.formats.layer_objects import ONE_CLASS, Objects, objects_of, without_detections
from jdet_ses.data.formats.layers import read_layers
from jdet_ses.data.formats.listing import Listing, split_word
from jdet_ses.data.formats.text_records import folded
from jdet_ses.data.pixels.raster_files import RasterInfo, raster_info
from jdet_ses.errors import DataError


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
    layers = without_detections(
        [layer for file in files for layer in read_layers(file)], listing.problems
    )
    shared = [layer for layer in layers if folded(layer.file.stem) not in stems]
    in_file = Counter(layer.file for layer in layers)
    extents: dict[str | None, shapely.STRtree] = {}
    found: dict[Path, list[tuple[Objects, np.ndarray]]] = {}
    images = list(rasters)
    for layer in layers:
        own = stems.get(folded(layer.file.stem))
        # ships.shp and planes.shp name their classes; tile_1.geojson and train.geojson do not.
        several = in_file[layer.file] > 1 if own else len(shared) > 1
        by_name = several and not re.search(r"\d", layer.name)
        name = layer.name if by_name and not split_word(layer.name) else ONE_CLASS
        objects = objects_of(layer, name, listing.problems)
        if not own and layer.crs not in extents:
            extents[layer.crs] = shapely.STRtree([extent_in(rasters[i], layer) for i in images])
        near = own or [images[i] for i in np.unique(extents[layer.crs].query(objects.polygons)[1])]
        placed = np.zeros(len(objects.polygons), bool)
        for image in near:
            on = _on_raster(objects, rasters[image])
            placed[on] = True
            if len(on) or own:
                found.setdefault(image, []).append((objects, on))
        if whole:
            _report_strays(objects, placed, listing.problems)
    places = scene_places({image: rasters[image] for image in images if image in found})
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


def _report_strays(objects: Objects, placed: np.ndarray, problems: list[Problem]) -> None:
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


def _on_raster(objects: Objects, info: RasterInfo) -> np.ndarray:
    near = np.sort(objects.tree.query(extent_in(info, objects.layer)))
    inside = shapely.box(0, 0, info.width, info.height)
    return near[shapely.intersects(in_pixels(objects.layer, objects.polygons[near], info), inside)]


def _read(found: list[tuple[Objects, np.ndarray]], info: RasterInfo, labels: Labels) -> None:
    for objects, indices in found:
        flags = {key.lower(): values for key, values in objects.layer.columns.items()}
        hulls = in_pixels(objects.layer, objects.polygons[indices], info)
        for index, hull in zip(indices, hulls, strict=True):
            feature = objects.features[index]
            flag = flags.get("difficult", {}).get(feature)
            with labels.at(objects.place(index)):
                points = shapely.get_coordinates(hull)
                labels.add(points, objects.names.get(feature), flag if flag == flag else 0)
