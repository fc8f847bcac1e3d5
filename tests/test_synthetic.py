import numpy as np
import pytest
import shapely

from jdet_ses.config.data import ImageNetConfig
from jdet_ses.data.imagenet import ImageFolders
from jdet_ses.data.labels.splits import read_split
from jdet_ses.data.painting import KINDS, paint_object
from jdet_ses.data.pixels.images import read_image
from jdet_ses.data.synthetic import generate_dota, generate_imagenet


def test_scenes_hold_separate_objects_of_every_class(tmp_path):
    generate_dota(tmp_path, train_scenes=12, val_scenes=2, size=256, seed=0)
    *scenes, empty = read_split(tmp_path, "train")
    assert (len(scenes), len(read_split(tmp_path, "val"))) == (11, 2)
    assert empty.annotations.names == ()
    for scene in scenes:
        corners = scene.annotations.polygons.reshape(-1, 4, 2)
        outlines = shapely.polygons(corners)
        assert read_image(scene.image).shape == (256, 256, 3)
        assert set(scene.annotations.names) == set(KINDS)
        assert corners.min() >= 0 and corners.max() <= 256
        assert shapely.intersects(outlines[:, None], outlines).sum() == len(outlines)


@pytest.mark.parametrize("name", KINDS)
def test_object_fills_its_box(name):
    image, angle = np.zeros((80, 80, 3), np.uint8), 0.6
    paint_object(image, KINDS[name], np.array([40, 38, 50, 24, angle]), np.random.default_rng(0))
    ys, xs = np.argwhere(image.max(axis=2) > 60).T + 0.5
    turned = (xs - 40 + 1j * (ys - 38)) * np.exp(-1j * angle)
    extent = [turned.real.min(), turned.real.max(), turned.imag.min(), turned.imag.max()]
    np.testing.assert_allclose(extent, [-25, 25, -12, 12], atol=1.5)


def test_classification_images_are_in_class_folders(tmp_path):
    generate_imagenet(tmp_path, train_per_class=3, val_per_class=2, size=48, seed=0)
    for split, count in [("train", 12), ("val", 8)]:
        dataset = ImageFolders(tmp_path, split, ImageNetConfig(kind="imagenet"), augment=False)
        assert (dataset.class_names, len(dataset)) == (tuple(sorted(KINDS)), count)
        assert read_image(dataset.path(0)).shape == (48, 48, 3)


def test_images_follow_the_seed_and_never_repeat(tmp_path):
    def images(folder, seed):
        root = tmp_path / folder
        generate_dota(root / "dota", train_scenes=2, val_scenes=2, size=64, seed=seed)
        generate_imagenet(root / "imagenet", train_per_class=1, val_per_class=1, size=64, seed=seed)
        return [path.read_bytes() for path in sorted(root.rglob("*.png"))]

    first = images("first", 0)
    assert images("again", 0) == first
    assert len({*first, *images("other", 1)}) == 24
