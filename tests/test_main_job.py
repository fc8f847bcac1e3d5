"""The default run, from generated data to a report, and the commands that use what it leaves."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from commands import as_json, mistake

import jdet_ses
from jdet_ses import ops
from jdet_ses.data.formats.dota_labels import read_labels
from jdet_ses.data.pixels.images import read_image
from jdet_ses.errors import DataError


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("main job")


@pytest.fixture(scope="module")
def report(out):
    command = [sys.executable, Path(__file__).parents[1] / "scripts/run.py", "--out", out, "--json"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=out, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def val(report):
    return Path(report["data"], "val")


def test_the_default_run_learns_and_reports(out, report):
    assert report == json.loads((out / "report.json").read_text())
    assert report["top1"] >= 0.8 and report["map"] >= 0.6
    page = (out / "report.html").read_text()
    for picture in ("ap.png", "loss-1.png", "loss-2.png", "scene-1.jpg"):
        assert f"report/{picture}" in page and read_image(out / "report" / picture).std() > 0


def test_running_again_skips_every_stage(out, report):
    def stamps():
        files = (path for path in out.rglob("[!.]*") if path.is_file())
        return {path: path.stat().st_mtime_ns for path in files}

    before = stamps()
    assert as_json("run", "--out", out) == report
    assert stamps() == before


def test_evaluate_and_score_agree_with_the_report(out, report, val, tmp_path):
    score = as_json("evaluate", report["checkpoint"], "--data", report["data"])
    assert score["ap"] == report["detection"]["ap"] and "devkit" in score["protocol"]
    as_json("predict", report["checkpoint"], val / "images", "--out", tmp_path / "found")
    for detections in (tmp_path / "found", out / "detections.zip"):
        scored = as_json("score", detections, "--labels", val / "labelTxt")
        assert scored["ap"] == pytest.approx(score["ap"], abs=1e-3)
    images = next(out.glob("data/imagenet*"))
    pretrained = as_json("evaluate", out / "pretrain/last.safetensors", "--data", images)
    assert pretrained["top1"] == report["top1"]


@pytest.mark.parametrize(("zoom", "scales"), [(1, "[1]"), (2, "[0.5]")])
def test_objects_are_found_where_they_lie_in_a_scene_of_any_size(report, val, zoom, scales):
    scene = np.pad(read_image(val / "images/val0000.png"), [(37, 0), (301, 5), (0, 0)], "edge")
    truth = read_labels(val / "labelTxt/val0000.txt")
    detector = jdet_ses.load(report["checkpoint"], [f"data.scales={scales}"])
    found = detector.predict(scene.repeat(zoom, 0).repeat(zoom, 1))
    iou = ops.polygon_iou((truth.polygons + (301, 37) * 4) * zoom, found.polygons)
    names = np.array(found.class_names)[found.labels]
    assert ((iou > 0.5) & (names == np.array(truth.names)[:, None])).any(1).mean() >= 0.7
    assert found.boxes.shape == (len(found), 5) and (np.diff(found.scores) <= 0).all()


def test_the_python_interface_takes_paths_and_small_arrays(out, report, val):
    detector, path = jdet_ses.load(report["checkpoint"]), val / "images/val0001.png"
    from_path, from_array = detector.predict(str(path)), detector.predict(read_image(path))
    np.testing.assert_array_equal(from_path.polygons, from_array.polygons)
    nothing = jdet_ses.load(report["checkpoint"], ["model.min_score=1"])
    assert nothing.predict(np.zeros((5, 7, 3), np.uint8)).boxes.shape == (0, 5)
    with pytest.raises(DataError, match="uint8 RGB"):
        detector.predict(np.zeros((64, 64, 3)))
    classifier = jdet_ses.load(out / "pretrain/last.safetensors")
    probabilities = classifier.predict(min(out.glob("data/imagenet*/val/plane/*")))
    assert classifier.class_names[probabilities.argmax()] == "plane"
    assert probabilities.sum() == pytest.approx(1, abs=1e-5)


def test_mistakes_end_with_a_message(out, report, val, tmp_path):
    train = ["train", "quick/s2anet_ses", "--out", tmp_path / "run", "--data"]
    assert "nowhere: no such file or folder" in mistake(*train, tmp_path / "nowhere")
    assert "unknown key train.step." in mistake(*train, report["data"], "--set", "train.step=1")
    assert "does not fit" in mistake(*train, report["data"], "--init", report["checkpoint"])
    assert "both --imagenet and --dota" in mistake("run", "--dota", val.parent, "--out", tmp_path)
    classifier = out / "pretrain/last.safetensors"
    assert "holds a classifier" in mistake("predict", classifier, val / "images", "--out", tmp_path)
    twins = val / "images", shutil.copy(val / "images/val0000.png", tmp_path)
    assert "both called" in mistake("predict", report["checkpoint"], *twins, "--out", tmp_path)


def test_a_bad_validation_label_stops_the_run_before_any_training(report, tmp_path):
    data = shutil.copytree(report["data"], tmp_path / "data")
    (data / "val/labelTxt/val0003.txt").write_text("1 1 9 1 9 5 1 5 ship 0\n1 2 3 ship 0\n")
    message = mistake("run", "generated", "--dota", data, "--out", tmp_path / "out")
    assert "val0003.txt:2: expected 8 coordinates" in message
    assert not (tmp_path / "out/pretrain").exists()
