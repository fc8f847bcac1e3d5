"""Label files run nothing, reach nothing, and are refused past their limits."""

import json
import os
import subprocess
import sys

import pytest
from commands import as_json, mistake
from label_files import coco_file, cvat_file, make

from jdet_ses.data.formats import documents

BOX = {"bbox": [1, 1, 5, 5]}
LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
ALIASES = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(10))
HUGE_MASK = {"size": [10**6, 10**6], "counts": [0, 10**12]}

# The cap is set once the libraries are loaded, at 100 MB more than they take.
CAPPED = """
import json, resource, sys
from pathlib import Path
import shapely, jdet_ses.config.yaml_files, jdet_ses.data.pixels.images
from jdet_ses.data.labels.splits import read_annotations
from jdet_ses.errors import DataError

cap = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + (100 << 20)
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
results = {}
for path in Path(sys.argv[1]).iterdir():
    try:
        results[path.name] = f"read {len(read_annotations(path)['a'].names)}"
    except DataError as error:
        results[path.name] = str(error)
print(json.dumps(results))
"""


def test_files_past_a_limit_are_refused_in_little_memory(tmp_path):
    cases = {
        "laughs.xml": (
            f'<!DOCTYPE annotation [<!ENTITY e0 "ha">{LAUGHS}]><annotation>&e10;</annotation>',
            "DOCTYPE",
        ),
        "outside.xml": (f'<!DOCTYPE annotation SYSTEM "{tmp_path}/x.dtd"><annotation/>', "DOCTYPE"),
        "deep.xml": ("<annotation>" * 100_000, "nest deeper than the limit"),
        "laughs.yaml": (f"a0: &a0 ha\n{ALIASES}names: *a10", "aliases expand past the limit"),
        "deep.json": ('{"shapes":' + "[" * 100_000, "nests too deeply"),
        "junk.txt": ("1 2\n" * 100_000, "1,001 problems"),
        "mask.json": (coco_file([{"segmentation": HUGE_MASK}]), "read 1"),
        "big.txt": ("", "over the limit of 64 MB"),
        "big.xml": ("<annotations>", "over the limit of 512 MB"),
        "big.json": ('{"categories"', "over the limit of 1,024 MB"),
        "big.yaml": ("names:", "over the limit of 256 KB"),
    }
    make(tmp_path, {name: content for name, (content, _) in cases.items()})
    for path in tmp_path.glob("big.*"):
        os.truncate(path, 2 * documents.MAX_JSON_BYTES)
    done = subprocess.run([sys.executable, "-c", CAPPED, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout)
    for name, (_, expected) in cases.items():
        assert expected in results[name]


def test_yaml_runs_nothing(tmp_path):
    marker = tmp_path / "ran"
    make(tmp_path, {"a.yaml": f"train: images\nnames: [a]\ndownload: touch {marker}"})
    assert "nothing is downloaded" in mistake("inspect", tmp_path / "a.yaml")
    make(tmp_path, {"b.yaml": f"names: !!python/object/apply:os.mkdir ['{marker}']"})
    assert "not valid YAML" in mistake("inspect", tmp_path / "b.yaml")
    assert not marker.exists()


def test_a_pipe_and_a_loop_of_links_do_not_hang(tmp_path):
    (tmp_path / "labelTxt").mkdir()
    os.mkfifo(tmp_path / "labelTxt/a.txt")
    (tmp_path / "labelTxt/loop").symlink_to(tmp_path)
    assert "not an ordinary file" in mistake("convert", tmp_path, "--out", tmp_path / "out")


def test_convert_writes_only_into_its_folder_whatever_the_names(tmp_path):
    names = ["../../x.png", "..\\..\\y.png", f"{tmp_path}/z.png", "../a/1.png", "../b/1.png"]
    make(tmp_path, {"data/c.json": coco_file([BOX], ["../ship"], names)})
    as_json("convert", tmp_path / "data", "--out", tmp_path / "deep/out")
    written = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*.txt")}
    assert written == {f"deep/out/labelTxt/{name}.txt" for name in ("x", "y", "z", "a-1", "b-1")}


@pytest.mark.parametrize("name", ["..", "/", "a\0b.png", "a\nb.png", "x" * 300])
def test_convert_refuses_an_image_name_that_no_file_can_have(tmp_path, name):
    make(tmp_path, {"c.json": coco_file([BOX], images=["good.png", name])})
    assert "cannot give its name" in mistake("convert", tmp_path, "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_convert_keeps_a_split_name_out_of_paths(tmp_path):
    images = '<image name="a.png" subset="../../x"/><image name="a.png" subset="val"/>'
    make(tmp_path, {"c.xml": f"<annotations>{images}</annotations>"})
    assert "cannot give its name" in mistake("convert", tmp_path, "--out", tmp_path / "out")


def test_convert_respells_only_classes_that_dota_text_cannot_hold(tmp_path):
    names = ["type 1", "a, b", "1.5", "Boeing 737", "7"]
    boxes = "".join(f'<box label="{name}" xtl="0" ytl="0" xbr="9" ybr="9"/>' for name in names)
    as_json("convert", make(tmp_path, {"c.xml": cvat_file(boxes)}), "--out", tmp_path / "out")
    classes = as_json("inspect", tmp_path / "out")["classes"]
    assert set(classes) == {"type-1", "a-b", "class-1.5", "Boeing 737", "7"}


def test_convert_overwrites_neither_its_source_nor_other_labels(tmp_path):
    line = "gsd:0.5\n0 0 8 0 8 4 0 4 ship 0\n"
    make(tmp_path, {"one/labelTxt/a.txt": line, "two/labelTxt/b.txt": line})
    assert "is being converted" in mistake("convert", tmp_path / "one", "--out", tmp_path / "one")
    assert "not of this data set" in mistake("convert", tmp_path / "one", "--out", tmp_path / "two")
    assert (tmp_path / "one/labelTxt/a.txt").read_text() == line
