"""The validation split of a data set that has none."""

import numpy as np
import pytest
import shapely
from label_files import corners, dota, make

from jdet_ses.config.data import DotaConfig
from jdet_ses.data.crops import ObjectCrops
from jdet_ses.data.labels.splits import read_split
from jdet_ses.data.tiled.tiles import DotaTiles
from jdet_ses.errors import DataError


def add(root, name, boxes=((20, 20, 12, 6, 0),), size=(64, 64)):
    labels = dota([("ship", box) for box in boxes])["labelTxt/a.txt"]
    make(root, {f"images/{name}.png": size, f"labelTxt/{name}.txt": labels})


def sides(root):
    return [{scene.name for scene in read_split(root, split)} for split in ("train", "val")]


def test_a_scenes_tiles_and_copies_stay_together_as_files_are_added(tmp_path):
    def add_scenes(numbers):
        for n in numbers:
            for name in (f"P{n}__1__0___0", f"P{n}__0.5__32___0", f"P{n}_jpg.rf.0a1b"):
                add(tmp_path, name)

    add_scenes(range(20))
    before = sides(tmp_path)
    add_scenes(range(20, 50))
    train, val = sides(tmp_path)
    assert before[0] < train and before[1] < val
    assert len(train | val) == 150 and 15 <= len(val) <= 45
    assert not {name.split("_")[0] for name in train} & {name.split("_")[0] for name in val}


@pytest.mark.parametrize("count", [2, 3, 5, 6])
def test_both_sides_get_objects_however_few_the_scenes(tmp_path, count):
    for n in range(count):
        add(tmp_path, f"{count}-{n}")
    train, val = sides(tmp_path)
    assert train and val and len(train | val) == len(train) + len(val) == count


@pytest.mark.parametrize("seed", range(4))
def test_one_raster_is_divided_by_area(tmp_path, seed):
    rng, size = np.random.default_rng(seed), (900, 300) if seed % 2 else (300, 900)
    boxes = [(*rng.uniform(20, np.subtract(size, 20)).tolist(), 30, 8, turn) for turn in range(100)]
    add(tmp_path, f"port{seed}", boxes, size)
    (train,), (val,) = (read_split(tmp_path, split) for split in ("train", "val"))
    areas = [shapely.box(x, y, x + w, y + h) for x, y, w, h in (train.window, val.window)]
    assert shapely.intersection(*areas).area == 0 and shapely.union(*areas).area == 900 * 300
    originals = np.array([corners(*box) for box in boxes])
    shapes = shapely.polygons(originals.reshape(-1, 4, 2))
    for scene, area in zip((train, val), areas, strict=True):
        moved = scene.annotations.polygons + np.tile(scene.window[:2], 4)
        np.testing.assert_allclose(moved, originals[shapely.intersects(shapes, area)])
    scored = np.count_nonzero(val.annotations.difficult == 0)
    assert scored == shapely.within(shapes, areas[1]).sum() and 10 <= scored <= 30


def test_the_tiles_of_one_scene_are_cut_along_one_line(tmp_path):
    for left in range(0, 1000, 100):
        add(tmp_path, f"P1__1__{left}___0", [(50, 20, 12, 6, 0), (150, 20, 12, 6, 0)], (200, 64))

    def columns(scene):
        left, _, width, _ = scene.window or (0, 0, 200, 64)
        start = int(scene.name.split("__")[2]) + left
        return range(start, start + width)

    train, val = (
        {x for s in read_split(tmp_path, split) for x in columns(s)} for split in ("train", "val")
    )
    assert not train & val and len(train | val) == 1100 and 100 < len(val) < 400


def test_windows_are_trained_on_and_cropped_with_one_class(tmp_path):
    add(tmp_path, "port", [(32 + 64 * n, 32, 12, 6, 0) for n in range(10)], (640, 64))
    config = DotaConfig(kind="dota", tile_size=64, overlap=0)
    tiles, crops = DotaTiles(tmp_path, config), ObjectCrops(tmp_path, config)
    assert (tiles.class_names, len(tiles), len(crops)) == (("ship",), 8, 2)
    assert crops.read(1).shape == (224, 224, 3)


def test_too_little_data_is_all_trained_on(tmp_path):
    add(tmp_path, "a")
    assert len(read_split(tmp_path, "train")) == 1
    with pytest.raises(DataError, match="too little to hold one out"):
        read_split(tmp_path, "val")


def test_a_lone_train_split_is_divided_and_a_val_folder_is_not(tmp_path):
    for n in range(10):
        add(tmp_path / "one/train", n)
        add(tmp_path / "two/val", n)
    assert all(sides(tmp_path / "one")) and all(sides(tmp_path / "one/train"))
    assert len(read_split(tmp_path / "one", "all")) == 10
    assert len(read_split(tmp_path / "two/val", "val")) == 10


def test_yolo_val_that_repeats_train_is_held_out_instead(tmp_path):
    files = {"data.yaml": "train: images\nval: images\nnames: [ship]"}
    for n in range(6):
        files |= {f"images/{n}.png": (64, 64), f"labels/{n}.txt": "0 .5 .5 .2 .1"}
    train, val = sides(make(tmp_path, files))
    assert train and val and not train & val
