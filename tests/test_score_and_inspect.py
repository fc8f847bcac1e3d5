import json
import logging
import subprocess
import sys

import pytest
from click.testing import CliRunner

from jdet_ses.cli import main

CORNERS = "0 0 8 0 8 4 0 4"


def make(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.fixture
def dota(tmp_path):
    return make(
        tmp_path,
        {
            "README.txt": "Harbours",
            "train/images/a.png": "",
            "train/images/unlabelled.png": "",
            "train/labelTxt/a.txt": f"{CORNERS} ship 0\n{CORNERS} plane 1\n",
            "train/labelTxt/orphan.txt": "",
            "val/images/b.jpg": "",
            "val/labelTxt/b.txt": f"{CORNERS} ship 0\n20 0 28 0 28 4 20 4 ship 0\n",
            "test/images/c.png": "",
            "found/Task1_ship.txt": f"b 0.9 {CORNERS}\n",
        },
    )


@pytest.fixture
def invoke(monkeypatch):
    # The command points the log at a stream that closes with the runner.
    monkeypatch.setattr(logging.getLogger("jdet_ses"), "handlers", [])
    return lambda *arguments: CliRunner().invoke(main, list(map(str, arguments)))


@pytest.mark.parametrize("labels", ["val", "val/labelTxt"])
def test_score_prints_json(invoke, dota, labels):
    score = json.loads(invoke("score", dota / "found", "--labels", dota / labels, "--json").stdout)
    assert score["map"] == score["ap"]["ship"] == pytest.approx(6 / 11)
    for suffix, expected in {"75": 6 / 11, "50_95": 6 / 11, "50_area": 0.5}.items():
        assert score[f"map{suffix}"] == score[f"ap{suffix}"]["ship"] == pytest.approx(expected)
    assert "VOC07" in score["protocol"]


def test_score_prints_a_table_with_its_protocol(invoke, dota):
    lines = invoke("score", dota / "found", "--labels", dota / "val").stdout.splitlines()
    assert lines[:3] == [
        "class  objects    AP50    AP75  AP50:95  AP50-area",
        "ship         2  54.55%  54.55%   54.55%     50.00%",
        "mAP          2  54.55%  54.55%   54.55%     50.00%",
    ]
    assert lines[-1].startswith("Protocol: DOTA devkit")


def test_warnings_stay_out_of_the_json(invoke, dota):
    make(dota, {"found/Task1_ship.txt": f"My results\nb 0.9 {CORNERS}\n"})
    result = invoke("score", dota / "found", "--labels", dota / "val", "--json")
    assert json.loads(result.stdout)["objects"] == {"ship": 2}
    assert "skipped 'My results'" in result.stderr


@pytest.mark.parametrize(
    ("path", "images", "classes"),
    [
        ("", 4, {"plane": 1, "ship": 3}),
        ("val", 1, {"ship": 2}),
        ("test", 1, {}),
        ("train/labelTxt", 2, {"plane": 1, "ship": 1}),
        ("val/labelTxt/b.txt", 1, {"ship": 2}),
    ],
)
def test_inspect_counts_any_part_of_a_dota_set(invoke, dota, path, images, classes):
    counts = json.loads(invoke("inspect", dota / path, "--json").stdout)
    assert (counts["images"], counts["classes"]) == (images, classes)
    assert counts["objects"] == sum(classes.values())


def test_inspect_finds_unpaired_files(invoke, dota):
    assert json.loads(invoke("inspect", dota, "--json").stdout)["splits"]["train"] == {
        "images": 2,
        "objects": 2,
        "classes": {"plane": 1, "ship": 1},
        "difficult": 1,
        "images_without_objects": 1,
        "images_without_labels": ["unlabelled"],
        "labels_without_images": ["orphan"],
    }
    text = invoke("inspect", dota).stdout
    assert ["ship", "0", "1", "2"] in [line.split() for line in text.splitlines()]
    assert "train: images without labels (1): unlabelled" in text
    assert "train: labels without images (1): orphan" in text


def test_inspect_counts_class_folders(invoke, tmp_path):
    names = ["train/cat/1.JPEG", "train/cat/2.png", "train/dog/1.jpg", "train/dog/notes.md"]
    make(tmp_path, dict.fromkeys([*names, "val/cat/3.jpg", "val/loose.jpg"], ""))
    counts = json.loads(invoke("inspect", tmp_path, "--json").stdout)
    assert (counts["layout"], counts["images"]) == ("imagenet", 5)
    assert counts["classes"] == {"cat": 3, "dog": 1}
    assert counts["splits"]["val"]["images_without_labels"] == ["loose.jpg"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("inspect absent", "absent: no such file or folder"),
        ("inspect yolo", "yolo: holds no labels"),
        ("inspect bad", "x.txt:2: expected 8 coordinates"),
        ("score found --labels absent", "absent: no such folder"),
        ("score absent --labels val", "absent: no such folder"),
        ("score found --labels train", "'b', which has no label file"),
    ],
)
def test_a_mistake_exits_with_one_message(invoke, dota, monkeypatch, command, message):
    monkeypatch.chdir(make(dota, {"bad/x.txt": "gsd:1\n1 2 3", "yolo/images/train/a.png": ""}))
    result = invoke(*command.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [
        ("score found --labels val", {"jittor", "cv2", "pydantic", "matplotlib"}),
        ("inspect .", {"jittor", "pydantic", "matplotlib"}),
    ],
)
def test_commands_leave_heavy_libraries_alone(dota, command, unwanted):
    script = (
        "import sys; from jdet_ses.cli import main; "
        "main(standalone_mode=False); print(*sys.modules)"
    )
    arguments = [sys.executable, "-c", script, *command.split()]
    output = subprocess.run(arguments, cwd=dota, capture_output=True, text=True, check=True).stdout
    modules = set(output.splitlines()[-1].split())
    assert "numpy" in modules
    assert not modules & unwanted


def test_inspect_counts_the_real_scenes(invoke, real_data):
    splits = json.loads(invoke("inspect", real_data / "dota", "--json").stdout)["splits"]
    counts = {name: (split["images"], split["objects"]) for name, split in splits.items()}
    assert counts == {"train": (263, 20163), "val": (72, 6316)}
