import cv2
import numpy as np
import pytest
from PIL import Image

from jdet_ses.data.images import image_files, read_image, write_image
from jdet_ses.errors import DataError

NOISE = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".BMP"])
def test_lossless_formats_round_trip_as_rgb(tmp_path, suffix):
    path = tmp_path / "new folder" / f"港{suffix}"
    write_image(path, NOISE)
    np.testing.assert_array_equal(read_image(path), NOISE)
    np.testing.assert_array_equal(Image.open(path), NOISE)


@pytest.mark.parametrize(
    ("mode", "kind"),
    [("L", "JPEG"), ("CMYK", "JPEG"), ("RGBA", "PNG"), ("LA", "PNG"), ("P", "PNG"), ("L", "TIFF")],
)
def test_any_colour_model_is_read_whatever_the_suffix(tmp_path, mode, kind):
    picture = Image.new("RGBA", (16, 8), (200, 100, 30, 128)).convert(mode)
    picture.save(tmp_path / "a.JPEG", kind)
    image = read_image(tmp_path / "a.JPEG")
    assert image.dtype == np.uint8
    np.testing.assert_allclose(image, np.array(picture.convert("RGB"), float), atol=3)


def test_exif_orientation_is_applied_as_the_devkit_applies_it(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    path = tmp_path / "turned.jpg"
    Image.fromarray(NOISE).save(path, exif=exif)
    assert read_image(path).shape == (60, 40, 3)
    np.testing.assert_array_equal(read_image(path), cv2.imread(str(path))[..., ::-1])


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize("share", [0, 0.6])
def test_truncated_file_is_refused(tmp_path, suffix, share):
    path = tmp_path / f"cut{suffix}"
    write_image(path, NOISE)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(DataError, match=rf"cut\{suffix}: cannot decode"):
        read_image(path)


def test_missing_and_16_bit_images_are_refused(tmp_path):
    with pytest.raises(DataError, match=r"deep\.png: cannot read"):
        read_image(tmp_path / "deep.png")
    cv2.imwrite(str(tmp_path / "deep.png"), NOISE.astype(np.uint16))
    with pytest.raises(DataError, match=r"deep\.png.*uint16.*8-bit"):
        read_image(tmp_path / "deep.png")


def test_unknown_suffix_is_not_written(tmp_path):
    with pytest.raises(DataError, match="must end in"):
        write_image(tmp_path / "a.txt", NOISE)


def test_listing_finds_images_by_stem(tmp_path):
    for name in ["b.JPG", "a.1.png", "._b.JPG", "notes.txt"]:
        (tmp_path / name).touch()
    (tmp_path / "folder.png").mkdir()
    assert image_files(tmp_path) == {"a.1": tmp_path / "a.1.png", "b": tmp_path / "b.JPG"}

    (tmp_path / "b.tif").touch()
    with pytest.raises(DataError, match=r"b\.JPG and b\.tif"):
        image_files(tmp_path)
    with pytest.raises(DataError, match="absent: cannot list"):
        image_files(tmp_path / "absent")
