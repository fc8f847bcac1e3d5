"""Rasters labelled by vector layers."""

import sqlite3
from contextlib import closing

import numpy as np
import pyogrio
import pyproj
import pytest
import rasterio
import shapely
from label_files import corners, make

from jdet_ses.data.labels.inspection import inspect_path
from jdet_ses.data.labels.splits import read_split
from jdet_ses.errors import DataError

# Older releases of affine lack the `@` that newer ones prefer.
pytestmark = pytest.mark.filterwarnings("ignore:Use `@`:PendingDeprecationWarning")

UTM = "EPSG:32633"
GRID = rasterio.Affine(0.3, 0, 500_000, 0, -0.3, 6_000_000)
BOXES = [(40.25 + 60 * i, 30 + 25 * i, 30, 10, 0.3 * i) for i in range(10)]


def write_raster(path, grid=GRID):
    path.parent.mkdir(exist_ok=True)
    size = {"width": 640, "height": 320, "count": 1, "dtype": "uint8"}
    with rasterio.open(path, "w", driver="GTiff", crs=UTM, transform=grid, **size):
        return path


def on_map(box, crs=UTM, grid=GRID):
    x, y = grid * tuple(np.reshape(corners(*box), (4, 2)).T)
    moved = pyproj.Transformer.from_crs(UTM, crs, always_xy=True).transform(x, y)
    return shapely.Polygon(np.column_stack(moved))


def write_layer(path, shapes, crs=UTM, layer=None, **columns):
    values = [np.array(column) for column in columns.values()]
    kind = "Polygon" if path.suffix == ".shp" else "Unknown"
    pyogrio.raw.write(
        path,
        shapely.to_wkb(shapes),
        values,
        list(columns),
        crs=crs,
        geometry_type=kind,
        layer=layer,
    )


def assert_boxes(scene, boxes):
    found = shapely.polygons(scene.annotations.polygons.reshape(-1, 4, 2))
    expected = shapely.polygons(np.reshape([corners(*box) for box in boxes], (-1, 4, 2)))
    assert shapely.hausdorff_distance(found, expected).max() < 1e-3


# EPSG:4326 and EPSG:3035 both put north first.
@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3035"])
@pytest.mark.parametrize("suffix", [".geojson", ".gpkg", ".shp"])
def test_a_layer_in_another_crs_lands_on_its_pixels(tmp_path, suffix, crs):
    grid = GRID * rasterio.Affine.rotation(20)
    raster, layer = write_raster(tmp_path / "port.tif", grid), tmp_path / f"found{suffix}"
    names = ["péniche", "=tug"] * 5
    write_layer(layer, [on_map(box, crs, grid) for box in BOXES], crs, id=range(10), Class=names)
    for path in (tmp_path, raster, layer):
        (scene,) = read_split(path, "all")
        assert (scene.image, scene.annotations.names) == (raster, tuple(names))
        assert_boxes(scene, BOXES)


def test_parts_are_objects_and_other_shapes_are_counted(tmp_path):
    write_raster(tmp_path / "port.tif")
    first, second, far = map(on_map, [*BOXES[:2], (5000, 0, 9, 9, 0)])
    shapes = [shapely.MultiPolygon([first, second]), first.centroid, first.exterior, None, far]
    shapes[2] = shapely.LineString(shapes[2].coords)
    write_layer(tmp_path / "ships.gpkg", shapes, surveyor=list("abcde"))
    assert_boxes(read_split(tmp_path, "all")[0], BOXES[:2])
    found = inspect_path(tmp_path).as_json()
    assert found["classes"] == {"object": 2}
    assert found["skipped_shapes"] == {"point": 1, "linestring": 1, "empty shape": 1}
    assert "feature 5" in found["problems"]["on no raster"][0]
    assert "surveyor" in found["problems"]["no class attribute"][0]


def test_layers_without_a_class_attribute_name_their_classes(tmp_path):
    write_raster(tmp_path / "port.tif")
    for name, box in zip(("ship", "crane"), BOXES, strict=False):
        write_layer(tmp_path / "all.gpkg", [on_map(box)], layer=name)
    assert sorted(read_split(tmp_path, "all")[0].annotations.names) == ["crane", "ship"]


def test_detections_saved_beside_the_labels_are_left_out(tmp_path, caplog):
    write_raster(tmp_path / "port.tif")
    write_layer(tmp_path / "ships.gpkg", [on_map(BOXES[0])])
    write_layer(tmp_path / "port.geojson", [on_map(BOXES[1])], score=[0.9])
    assert_boxes(read_split(tmp_path, "all")[0], BOXES[:1])
    assert "port.geojson: has a `score`" in caplog.text


def test_a_layer_with_a_rasters_name_labels_only_that_one(tmp_path):
    for split, box in zip(("train", "val"), BOXES, strict=False):
        write_raster(tmp_path / split / f"{split}_date.tif")
        write_layer(tmp_path / split / f"{split}_date.geojson", [on_map(box)])
    assert_boxes(read_split(tmp_path, "val")[0], BOXES[1:2])
    assert "in both train and val" in inspect_path(tmp_path).as_json()["problems"]


def test_overlapping_rasters_are_cut_along_one_line_on_the_ground(tmp_path):
    grids = {"a": GRID, "b": GRID * rasterio.Affine.translation(100, 0)}
    for name, grid in grids.items():
        write_raster(tmp_path / f"{name}.tif", grid)
    write_layer(tmp_path / "ships.gpkg", [on_map(box) for box in BOXES])

    def ground(scene):
        left, top, width, height = scene.window or (0, 0, 640, 320)
        grid = grids[scene.name]
        return shapely.box(*grid * (left, top), *grid * (left + width, top + height))

    train, val = (
        shapely.union_all([ground(s) for s in read_split(tmp_path, split)])
        for split in ("train", "val")
    )
    assert val.area > 0 and train.area > val.area and train.intersection(val).area < 1e-3


def test_swapped_axes_and_missing_rasters_are_named(tmp_path):
    swapped = shapely.transform(on_map(BOXES[0], "EPSG:4326"), lambda points: points[:, ::-1])
    write_layer(tmp_path / "ships.geojson", [swapped], "EPSG:4326")
    with pytest.raises(DataError, match="no georeferenced raster"):
        read_split(make(tmp_path, {"plain.png": (8, 8)}), "train")
    write_raster(tmp_path / "port.tif")
    with pytest.raises(DataError, match=r"none of its polygons lies on a raster.*longitude"):
        read_split(tmp_path, "train")


VRT = (
    "<OGRVRTDataSource><OGRVRTLayer name='real'><SrcDataSource>{}</SrcDataSource>"
    "</OGRVRTLayer></OGRVRTDataSource>"
)


@pytest.mark.parametrize("suffix", [".geojson", ".gpkg", ".shp"])
def test_a_layer_cannot_refer_to_another_file(tmp_path, suffix):
    write_raster(tmp_path / "data/port.tif")
    write_layer(tmp_path / "real.gpkg", [on_map(BOXES[0])])
    make(tmp_path, {f"data/ships{suffix}": VRT.format(tmp_path / "real.gpkg")})
    with pytest.raises(DataError, match=f"ships{suffix}.* not "):
        read_split(tmp_path / "data", "all")


def test_a_linked_crs_is_not_followed(tmp_path):
    write_raster(tmp_path / "port.tif")
    link = {"type": "link", "properties": {"href": (tmp_path / "crs.wkt").as_uri()}}
    with pytest.raises(DataError, match="links are not followed"):
        read_split(make(tmp_path, {"x.geojson": {"crs": link, "features": []}}), "all")


def test_a_view_is_not_run(tmp_path):
    write_raster(tmp_path / "port.tif")
    write_layer(tmp_path / "ships.gpkg", [on_map(BOXES[0])])
    with closing(sqlite3.connect(tmp_path / "ships.gpkg")) as database:
        database.executescript(
            "CREATE VIEW seen AS SELECT * FROM ships;"
            "INSERT INTO gpkg_contents (table_name, data_type) VALUES ('seen', 'features');"
        )
    with pytest.raises(DataError, match="'seen' is an SQL view"):
        read_split(tmp_path, "all")


@pytest.mark.parametrize("suffix", [".gpkg", ".shp"])
def test_a_path_may_hold_an_exclamation_mark(tmp_path, suffix):
    write_raster(tmp_path / "plain/port.tif")
    write_layer(tmp_path / f"plain/ships{suffix}", list(map(on_map, BOXES)), label=["é"] * 10)
    (scene,) = read_split((tmp_path / "plain").rename(tmp_path / "done!"), "all")
    assert scene.annotations.names == ("é",) * 10
    assert_boxes(scene, BOXES)


def test_the_layers_of_a_rasters_own_geopackage_name_their_classes(tmp_path):
    write_raster(tmp_path / "port.tif")
    for name, box in zip(("ship", "crane"), BOXES, strict=False):
        write_layer(tmp_path / "port.gpkg", [on_map(box)], layer=name)
    assert inspect_path(tmp_path).classes == {"ship": 1, "crane": 1}


def test_a_geopackage_that_is_still_open_gives_its_saved_edits(tmp_path):
    write_raster(tmp_path / "port.tif")
    write_layer(file := tmp_path / "ships.gpkg", list(map(on_map, BOXES)))
    with closing(sqlite3.connect(file, isolation_level=None)) as editor:
        editor.executescript("PRAGMA journal_mode = WAL; DELETE FROM ships WHERE fid > 4")
        assert inspect_path(tmp_path).classes == {"object": 4}
        editor.executescript(
            "CREATE VIEW v AS SELECT * FROM ships; UPDATE gpkg_contents SET table_name = 'v'"
        )
        with pytest.raises(DataError, match="'v' is an SQL view"):
            inspect_path(tmp_path)
