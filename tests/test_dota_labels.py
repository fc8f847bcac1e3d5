import numpy as np
import pytest

from jdet_ses.data.formats.dota_labels import (
    classes_of,
    label_files,
    order_classes,
    read_labels,
    write_labels,
)
from jdet_ses.errors import DataError
from jdet_ses.structures import Annotations

CORNERS = "0 0 8 0 8 4 0 4"
CLEAN = f"{CORNERS} ship 0\n-1.5 2 3 2 3 9 -1.5 9 plane 1\n"


@pytest.fixture
def read(tmp_path):
    def read_text(text, encoding="utf-8"):
        path = tmp_path / "P1.txt"
        path.write_bytes(text.encode(encoding))
        return read_labels(path)

    return read_text


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.strip(),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r"),
        ("imagesource:GoogleEarth\ngsd:null\n" + CLEAN).replace("\n", "\r\n"),
        "ImageSource: Google Earth\nGSD: 0.5\n" + CLEAN,
        CLEAN.replace("\n", "  \n\n,,,,\n# checked 3 times\n"),
        CLEAN.replace(" ", "\t"),
        CLEAN.replace(" ", "   "),
        CLEAN.replace(" ", ","),
        CLEAN.replace(" ", ", "),
        CLEAN.replace(" ", ";").replace("\n", ";\n"),
        CLEAN.replace("ship", '"ship"'),
        CLEAN.replace("ship 0", "ship"),
        CLEAN.replace("ship 0", "ship False").replace("plane 1", "plane TRUE"),
        CLEAN.replace("plane 1", "plane 1.0"),
        "Harbour survey\nx1 y1 x2 y2 x3 y3 x4 y4 class difficult\n" + CLEAN,
    ],
)
def test_files_as_people_save_them_read_alike(read, text):
    labels = read(text)
    assert labels.polygons.tolist() == [[0, 0, 8, 0, 8, 4, 0, 4], [-1.5, 2, 3, 2, 3, 9, -1.5, 9]]
    assert labels.names == ("ship", "plane")
    assert labels.difficult.tolist() == [0, 1]


def test_a_skipped_title_is_reported(read, caplog):
    read("Harbour survey\n" + CLEAN)
    assert "P1.txt:1: skipped 'Harbour survey'" in caplog.text


@pytest.mark.parametrize("text", ["", "\n", "imagesource:JL\r\ngsd:0.72\r\n"])
def test_an_image_may_have_no_objects(read, text):
    labels = read(text)
    assert (labels.polygons.shape, labels.names, labels.difficult.shape) == ((0, 8), (), (0,))


@pytest.mark.parametrize(
    ("ending", "name", "flag"),
    [
        ("storage tank", "storage tank", 0),
        ("Ground Track Field 2", "Ground Track Field", 2),
        ("Boeing 737 1", "Boeing 737", 1),
        ("7 0", "7", 0),
        ("飞机 0", "飞机", 0),
    ],
)
def test_class_names(read, ending, name, flag):
    labels = read(f"{CORNERS} {ending}")
    assert (labels.names, labels.difficult.tolist()) == ((name,), [flag])


@pytest.mark.parametrize("before", ["", CLEAN])
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 0 8 0 8 4", "found 6 fields"),
        (CORNERS, "found 8 fields"),
        ("0 0 8 0 8 4 0 ship 0", "'ship' is not a number"),
        ("O 0 8 0 8 4 0 4 ship 0", "'O' is not a number"),
        ("#N/A 0 8 0 8 4 0 4 ship 0", "'#N/A' is not a number"),
        ("0 nan 8 0 8 4 0 4 ship 0", "'nan' is not a finite number"),
        ("0 0 -inf 0 8 4 0 4 ship 0", "'-inf' is not a finite number"),
        ("0,5 0,5 8,5 0,5 8,5 4,5 0,5 4,5 ship 0", "'0,5' is not a number.*decimal point"),
        (f"{CORNERS} ship 0.93", "flag is '0.93'"),
        (f"{CORNERS} 9 ship 0", "extra column"),
        (f"{CORNERS} ship 0 1", "extra column"),
        (f"{CORNERS} ship 0 checked", "extra column"),
        (f"{CORNERS} ship,0", "commas"),
        (f"{CORNERS} ship 0 {CORNERS} ship 0", "extra column"),
        (f"gsd:0.5 {CORNERS} ship 0", "'gsd:0.5' is not a number"),
        ("3 0.1 0.1 0.2 0.1 0.2 0.2 0.1 0.2", "YOLO"),
    ],
)
def test_a_malformed_line_is_refused_by_file_and_line(read, before, line, cause):
    number = before.count("\n") + 1
    with pytest.raises(DataError, match=rf"P1\.txt:{number}: .*{cause}"):
        read(f"{before}{line}\n{CLEAN}")


@pytest.mark.parametrize(("text", "number"), [("not labels\n", 1), (CLEAN + "ship\n", 3)])
def test_words_are_a_title_only_above_objects(read, text, number):
    with pytest.raises(DataError, match=rf"P1\.txt:{number}: expected 8 coordinates"):
        read(text)


def test_another_encoding_is_named(read):
    with pytest.raises(DataError, match=r"P1\.txt:1: not UTF-8"):
        read(CLEAN, "utf-16")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(DataError, match=r"absent\.txt: No such file"):
        read_labels(tmp_path / "absent.txt")


def test_written_labels_read_back_exactly(tmp_path):
    polygons = np.random.default_rng(0).normal(0, 1000, (2, 8))
    polygons[1] = np.arange(0, 80, 10)
    path = tmp_path / "labelTxt" / "P1.txt"
    write_labels(path, Annotations(polygons, ("storage tank", "ship"), np.array([2, 0])))
    labels = read_labels(path)
    np.testing.assert_array_equal(labels.polygons, polygons)
    assert (labels.names, labels.difficult.tolist()) == (("storage tank", "ship"), [2, 0])
    assert path.read_text().endswith("\n0 10 20 30 40 50 60 70 ship 0\n")


def test_label_files_lists_visible_text_files(tmp_path):
    for name in ("b.TXT", "a.v2.txt", "._a.txt", "a.png"):
        (tmp_path / name).touch()
    assert label_files(tmp_path) == {"a.v2": tmp_path / "a.v2.txt", "b": tmp_path / "b.TXT"}


@pytest.mark.parametrize(("name", "cause"), [("absent", "no such folder"), ("", "no label files")])
def test_a_folder_without_labels_is_refused(tmp_path, name, cause):
    with pytest.raises(DataError, match=cause):
        label_files(tmp_path / name)


def test_dota_classes_come_first_in_dotas_order():
    names = ["van", "helipad", "ship", "Storage Tank", "plane", "ship", "bus"]
    assert order_classes(names) == ("plane", "ship", "Storage Tank", "helipad", "bus", "van")


def test_two_spellings_of_a_class_are_refused_with_their_images(read):
    labels = {"P1": read(f"{CORNERS} Ship"), "P2": read(f"{CORNERS} ship")}
    with pytest.raises(DataError, match=r"'Ship' \(in P1\) and 'ship' \(in P2\)"):
        classes_of(labels)


def test_real_label_files(real_data):
    files = label_files(real_data / "formats" / "dota_labels")
    counts = {image: len(read_labels(path).names) for image, path in files.items()}
    assert counts == {"P1531": 0, "P2014": 1939, "P2628": 68, "v1.5_P0005": 130, "v1.5_P2805": 895}
