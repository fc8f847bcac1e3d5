"""From an 11-bit GeoTIFF and a vector layer in another CRS, through training, to a GIS layer."""

import json
import re
import shlex
from pathlib import Path

import cv2
import numpy as np
import pyogrio
import pyproj
import pytest
import shapely
from commands import as_json, mistake
from rasters import UTM, write_raster

import jdet_ses
from jdet_ses.data.pixels.images import write_image
from jdet_ses.geometry.boxes import boxes_to_polygons
from jdet_ses.structures import Window

NAME = "=barge à sable/<b>"
BACKBONE = {"kind": "ses_net", "depth": 10, "widths": [32, 64, 128, 128, 128]}
DETECTOR = {
    "model": {"kind": "s2anet", "backbone": BACKBONE, "freeze": False, "width": 64}
    | {"head_init": "he", "min_score": 0.3},
    "data": {"kind": "dota", "tile_size": 128, "overlap": 0.5},
    "train": {"steps": 100, "batch_size": 2, "optimizer": {"kind": "adamw"}, "lr": 2e-3}
    | {"warmup_steps": 10, "clip": 10, "workers": 0},
}


def harbour(path, seed, width=320, **place):
    """Bright barges on noisy water. Returns their corners in pixels."""
    rng = np.random.default_rng(seed)
    centres = np.mgrid[32:width:64, 32:256:64].reshape(2, -1).T
    centres, count = centres + rng.uniform(-8, 8, centres.shape), len(centres)
    boxes = np.column_stack([centres, np.tile((40, 20), (count, 1)), rng.uniform(0.2, 0.6, count)])
    corners = boxes_to_polygons(boxes).reshape(-1, 4, 2)
    values = rng.integers(200, 400, (256, width)).astype(np.uint16)
    cv2.fillPoly(values, list(np.round(corners - 0.5).astype(np.int32)), 1800)
    write_raster(path, values, **place)
    return corners


def in_utm(corners):
    return corners * (0.5, -0.5) + (UTM["transform"].c, UTM["transform"].f)


def converted(points, source, target):
    convert = pyproj.Transformer.from_crs(source, target, always_xy=True).transform
    return np.stack(convert(points[..., 0], points[..., 1]), axis=-1)


def train(folder, config, data):
    (folder / "config.yaml").write_text(json.dumps(config))
    as_json("train", folder / "config.yaml", "--data", data, "--out", folder / "run")
    return folder / "run/last.safetensors"


def labelled(folder, width):
    corners = in_utm(harbour(folder / "harbour.tif", 0, width))
    pyogrio.raw.write(
        folder / "barges.gpkg",
        shapely.to_wkb(shapely.polygons(converted(corners, UTM["crs"], "EPSG:3857"))),
        [np.full(len(corners), NAME, object)],
        ["class"],
        geometry_type="Polygon",
        crs="EPSG:3857",
    )
    return folder


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    return train(folder, DETECTOR, labelled(folder / "data", 320))


def test_the_tutorials_commands_run_and_python_does_the_same(tmp_path, monkeypatch):
    """On a tiny model, in place of one that would be downloaded."""
    tutorial = (Path(__file__).parents[1] / "docs/tutorial.md").read_text()
    commands = re.findall(
        r"^jdet-ses (.*)", tutorial.replace("quick/s2anet_ses", "tiny.yaml"), re.M
    )
    monkeypatch.chdir(tmp_path)
    Path("tiny.yaml").write_text(json.dumps(DETECTOR))
    labelled(tmp_path / "labelled", 640)
    harbour(tmp_path / "coast.tif", seed=1)
    _, _, score, _ = (as_json(*shlex.split(command)) for command in commands)
    assert Path("sheet.png").exists() and Path("runs/ships/evaluation/evaluation.html").exists()
    assert set(pyogrio.raw.read("found.gpkg")[3][0]) == {NAME} and score["ap"][NAME] > 0.5

    checkpoint = jdet_ses.train("tiny.yaml", "labelled", "runs/ships")
    assert jdet_ses.evaluate(checkpoint, "labelled")["ap"] == score["ap"]


def test_detections_land_on_the_objects_of_a_new_scene(checkpoint, tmp_path):
    truth = shapely.polygons(in_utm(harbour(tmp_path / "new.tif", seed=1)))
    outs = ["--out", tmp_path / "a.geojson", "--out", tmp_path / "a.gpkg"]
    result = as_json(
        "predict", checkpoint, tmp_path / "new.tif", *outs, "--pictures", tmp_path / "p"
    )
    assert 18 <= result["detections"] <= 22 and (tmp_path / "p/new.detections.jpg").is_file()
    for name in ("a.geojson", "a.gpkg"):
        meta, _, shapes, (names, _, lengths, widths, bearings, _) = pyogrio.raw.read(
            tmp_path / name
        )
        rings = shapely.get_coordinates(shapely.from_wkb(shapes)).reshape(-1, 5, 2)
        found = shapely.polygons(converted(rings, meta["crs"], UTM["crs"]))[:, None]
        common = shapely.area(shapely.intersection(found, truth))
        iou = common / shapely.area(shapely.union(found, truth))
        assert (iou.max(axis=0) > 0.5).sum() >= 18 and set(names) == {NAME}
        sizes = np.median([lengths, widths, bearings], axis=1)
        assert sizes == pytest.approx([20, 10, 113], rel=0.2)


def test_a_checkpoint_brings_its_stretch_and_predicts_windows(checkpoint, tmp_path):
    detector = jdet_ses.load(checkpoint)
    assert detector.radiometry.low[0] == pytest.approx(200, abs=2)
    assert detector.radiometry.high == (1800,) * 3
    centres = harbour(tmp_path / "new.tif", seed=1).mean(axis=1)
    found = detector.predict(tmp_path / "new.tif", Window(64, 128, 128, 128))
    offsets = found.boxes[:, None, :2] + (64, 128) - centres
    assert len(found) == 4 and np.linalg.norm(offsets, axis=2).min(axis=1).max() < 6


def test_prediction_keeps_the_stretch_and_skips_nodata(checkpoint, tmp_path, monkeypatch):
    detector, shown = jdet_ses.load(checkpoint), []
    run = detector.run
    monkeypatch.setattr(detector, "run", lambda images: shown.append(images) or run(images))
    values = np.zeros((128, 320), np.uint16)
    values[:, :64] = 600
    detector.predict(write_raster(tmp_path / "shore.tif", values, nodata=0))
    ((tile,),) = shown
    assert np.unique(tile).tolist() == [0, 64]


def test_predict_checks_everything_before_it_starts(checkpoint, tmp_path):
    harbour(tmp_path / "in/a.tif", seed=1)
    write_raster(tmp_path / "in/b.tif", np.ones((8, 8, 5), np.uint16))
    write_image(tmp_path / "c.png", np.zeros((8, 8, 3), np.uint8))
    predict = ["predict", checkpoint]
    assert "say where to write" in mistake(*predict, tmp_path / "in")
    assert "b.tif: has 5 bands" in mistake(*predict, tmp_path / "in", "--out", tmp_path / "o.zip")
    assert "no geotransform" in mistake(*predict, tmp_path / "c.png", "--out", tmp_path / "o.gpkg")
    assert not list(tmp_path.glob("*o.*"))


def test_a_classifier_prints_its_top_classes(tmp_path):
    for shade, name in enumerate(("dark", "grey", "light")):
        image = np.full((64, 64, 3), 100 * shade, np.uint8)
        write_image(tmp_path / f"data/train/{name}/0.png", image)
    config = {
        "model": {"kind": "classifier", "backbone": BACKBONE},
        "data": {"kind": "imagenet", "image_size": 64},
        "train": DETECTOR["train"] | {"steps": 1},
    }
    checkpoint = train(tmp_path, config, tmp_path / "data")
    images = sorted(tmp_path.glob("data/train/*/0.png"))
    classes = as_json("predict", checkpoint, *images, "--top", 2)["classes"]
    assert list(classes) == list(map(str, images))
    shares = np.sort(jdet_ses.load(checkpoint).predict(images[0]))
    assert list(classes[str(images[0])].values()) == pytest.approx(shares[:0:-1])
