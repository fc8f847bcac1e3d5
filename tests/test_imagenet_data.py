import numpy as np
import pytest

from jdet_ses.config.data import ImageNetConfig
from jdet_ses.data.imagenet import ImageFolders
from jdet_ses.data.images import write_image
from jdet_ses.data.loader import ordered_batches
from jdet_ses.errors import DataError

CONFIG = ImageNetConfig(kind="imagenet", image_size=32)


@pytest.fixture
def root(tmp_path):
    """Each image's red channel identifies it, and its green brightens to the right."""
    names = ["train/ant/é.png", "train/bee/1.png", "train/bee/long name.PNG", "val/bee/1.png"]
    for red, name in enumerate(names):
        image = np.full((40, 50, 3), red, np.uint8)
        image[..., 1] = np.arange(50) * 5
        write_image(tmp_path / name, image)
    (tmp_path / "train/.ipynb_checkpoints").mkdir()
    (tmp_path / "train/bee/notes.txt").touch()
    return tmp_path


def test_folders_are_classes(root):
    dataset = ImageFolders(root, "train", CONFIG, augment=False)
    (batch,) = ordered_batches(dataset, 8, workers=0)
    assert dataset.class_names == ("ant", "bee")
    assert batch.images.shape == (3, 32, 32, 3) and batch.polygons is None
    assert batch.images[:, 0, 0, 0].tolist() == [0, 1, 2]
    assert batch.labels.tolist() == [[0], [1], [1]]


def test_folders_are_matched_to_given_classes_by_name(root):
    dataset = ImageFolders(root, "val", CONFIG, augment=False, class_names=("cat", "ant", "bee"))
    assert dataset.sample(0, np.random.default_rng(0)).labels.tolist() == [2]
    with pytest.raises(DataError, match="'bee' is not one of the model's 1 classes"):
        ImageFolders(root, "val", CONFIG, augment=False, class_names=("ant",))


@pytest.mark.parametrize("augment", [False, True])
def test_only_augmented_images_are_cropped_at_random_and_flipped(root, augment):
    dataset, rng = ImageFolders(root, "train", CONFIG, augment=augment), np.random.default_rng(0)
    ends = {tuple(dataset.sample(0, rng).image[0, [0, -1], 1]) for _ in range(20)}
    assert (len(ends) > 2) == augment
    assert any(left > right for left, right in ends) == augment


def test_wrong_layouts_are_refused(root):
    (root / "train/cat").mkdir()
    for split, message in [
        ("test", "test: cannot list"),
        ("val/bee", "found no class folders"),
        ("train", "cat: this class has no images"),
    ]:
        with pytest.raises(DataError, match=message):
            ImageFolders(root, split, CONFIG, augment=False)


def test_real_sample_loads(real_data):
    dataset = ImageFolders(real_data / "imagenet", "val", CONFIG, augment=False)
    (batch,) = ordered_batches(dataset, 400, workers=0)
    assert np.bincount(batch.labels[:, 0]).tolist() == [40] * 10
