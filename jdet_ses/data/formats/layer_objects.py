"""A vector layer's polygons as objects, each with its class."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from jdet_ses.data.formats.entries import BAD_LABEL, NOT_A_BOX, Problem
from jdet_ses.data.formats.layers import Layer

_CLASS_COLUMNS = ("class", "classname", "label", "labelname", "category", "categoryname", "type")
_MOST_NAMES = 20  # An attribute with more values than this names objects, not classes.
ONE_CLASS = "object"


@dataclass(frozen=True)
class Objects:
    """A layer's polygons, one for each part of a multipolygon. features: the index of each."""

    layer: Layer
    polygons: np.ndarray
    features: np.ndarray
    tree: shapely.STRtree
    names: dict[int, Any]

    def place(self, index: int) -> str:
        return f"{self.layer}: feature {self.features[index] + 1}"


def without_detections(layers: list[Layer], problems: list[Problem]) -> list[Layer]:
    """Detections saved beside the labels are not labels, though they are if nothing else is."""
    if not (drawn := [layer for layer in layers if "score" not in layer.columns]):
        return layers
    problems += [
        Problem("layer of detections", f"{layer}: has a `score` attribute, so it is left out.")
        for layer in layers
        if "score" in layer.columns
    ]
    return drawn


def objects_of(layer: Layer, default_name: str, problems: list[Problem]) -> Objects:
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
    return Objects(layer, polygons, features, shapely.STRtree(polygons), names)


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
