"""scripts/reproduce.py from end to end, at the small budget, on generated data."""

import json
import runpy
import shutil
import zipfile
from pathlib import Path

import commands
import pytest

from jdet_ses.data.pixels.images import read_image
from jdet_ses.data.synthetic import generate_dota, generate_imagenet
from jdet_ses.engine import loop
from jdet_ses.engine import train as engine
from jdet_ses.errors import ConfigError

COMMAND = runpy.run_path(str(Path(__file__).parents[1] / "scripts/reproduce.py"))["reproduce"]

# A pretrained detector, under two labels.
PRETRAINED = """
title: Mine
labels: [Method]
columns: {mAP: map}
rows:
  - {label: [A²], config: dota/s2anet_ses, pretrain: imagenet/resnet50_ses, published: [1]}
  - label: [Same]
    config: dota/s2anet_ses
    pretrain: imagenet/resnet50_ses
    set: [model.backbone.ses.noise_variance=0.01]
    published: [1]
figures: [{name: picture, kind: detections, title: Mine, rows: {A: 1}}]
"""


@pytest.fixture
def imagenet(tmp_path):
    generate_imagenet(tmp_path / "imagenet", train_per_class=2, val_per_class=1, size=64, seed=0)
    return tmp_path / "imagenet"


@pytest.fixture
def dota(tmp_path):
    generate_dota(tmp_path / "dota", train_scenes=2, val_scenes=1, size=128, seed=0)
    return tmp_path / "dota"


@pytest.fixture
def invoke(tmp_path):
    def run(*arguments, status=0):
        fixed = ["--out", tmp_path / "out", "--budget", "small", "--set", "train.steps=2"]
        result = commands.invoke(*fixed, *arguments, command=COMMAND)
        assert result.exit_code == status, result.stderr
        return result

    return run


def states(result):
    return [run["state"] for run in json.loads(result.stdout)["runs"]]


def table(result):
    (only,) = json.loads(result.stdout)["tables"].values()
    return only


def files(result):
    return {Path(path).name: Path(path) for path in table(result)["files"]}


def test_sizes_need_no_data_and_are_those_of_the_full_model(invoke, tmp_path):
    (tmp_path / "sizes.yaml").write_text(
        "title: Sizes\nlabels: [Method]\ncolumns: {Top-1: top1, Params: params, FLOPs: flops}\n"
        "rows: [{label: [SES-Net10], config: imagenet/ses_net10, published: [76.4, 10.6, 2.1]}]"
    )
    result = invoke(tmp_path / "sizes.yaml", "--json")
    (row,) = table(result)["rows"]
    assert row["measured"] == {
        "Top-1": None,
        "Params": 10.639028,
        "FLOPs": pytest.approx(2.1, 0.05),
    }
    assert "needs --imagenet" in files(result)["sizes.md"].read_text()
    assert "10.64" in invoke(tmp_path / "sizes.yaml").stdout
    assert not (tmp_path / "out/small/runs").exists()


def test_runs_continue_are_shared_and_are_scored_again_only_when_needed(
    invoke, imagenet, tmp_path, monkeypatch
):
    six = "ses-6", "--imagenet", imagenet, "--set", "train.checkpoint_every=1", "--json"
    step, steps = loop.train_step, []

    def interrupted_once(*arguments):
        steps.append(arguments[-1])
        if len(steps) == 4:
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(loop, "train_step", interrupted_once)
    invoke(*six, status=1)
    (written,) = tmp_path.glob("out/small/tables*/ses-6.md")
    assert "SES-Net10: Not measured: training has not finished" in written.read_text()
    planned = invoke(*six, "--plan")
    assert states(planned) == ["finished", "at step 1"]
    assert json.loads(planned.stdout)["runs"][1]["estimated_seconds"] > 0

    done = invoke(*six)
    assert steps == [0, 1, 0, 1, 1] and done.stderr.count("Evaluating") == 1
    assert all(None not in row["measured"].values() for row in table(done)["rows"])
    for path in files(done).values():
        assert "Not a reproduction" in path.read_text() and "not ImageNet" in path.read_text()
    again, without_data = invoke(*six), invoke(six[0], *six[3:])
    assert table(again) == table(without_data) == table(done) and "Evaluating" not in again.stderr

    first, second = sorted(imagenet.glob("val/*/*"))[:2]
    shutil.copyfile(first, second)
    assert invoke(*six).stderr.count("Evaluating") == 2
    shutil.rmtree(json.loads(done.stdout)["runs"][0]["folder"])
    assert invoke(*six).stderr.count("Evaluating") == 1

    (tmp_path / "aemd.yaml").write_text(
        "title: AEMD\nlabels: [Method]\ncolumns: {Skew: skew}\n"
        "rows: [{label: [SES-Net10], config: imagenet/ses_net10, published: [0.0063]}]"
    )
    del steps[:]
    (row,) = table(invoke(tmp_path / "aemd.yaml", *six[1:]))["rows"]
    assert row["measured"]["Skew"] > 0 and not steps


def test_a_detector_is_scored_or_submitted_after_one_pretraining(invoke, imagenet, dota, tmp_path):
    (tmp_path / "mine.yaml").write_text(PRETRAINED, encoding="utf-8")
    mine = tmp_path / "mine.yaml", "--imagenet", imagenet, "--dota", dota, "--json"
    scored = invoke(*mine)
    assert states(scored) == ["finished"] * 2 and scored.stderr.count("Evaluating") == 1
    assert all(row["measured"]["mAP"] is not None for row in table(scored)["rows"])
    assert "rather than on the paper's test split" in files(scored)["mine.csv"].read_text()
    assert read_image(files(scored)["picture.png"]).std() > 0

    assert "test/images: found no images" in invoke(*mine, "--submit", status=2).stderr
    (dota / "test/images").mkdir(parents=True)
    shutil.copy(dota / "val/images/val0000.png", dota / "test/images/secret.png")
    submitted = invoke(*mine, "--submit")
    assert "Run 1 of 2" not in submitted.stderr and "3 train+val scenes" in submitted.stdout
    assert all(row["measured"]["mAP"] is None for row in table(submitted)["rows"])
    assert files(submitted)["mine.md"] != files(scored)["mine.md"]
    with zipfile.ZipFile(files(submitted)["mine-01-a2.zip"]) as archive:
        lines = [line for name in archive.namelist() for line in archive.read(name).splitlines()]
    assert lines and all(line.startswith(b"secret ") for line in lines)


def test_the_figures_on_anchors_need_no_trained_model(invoke, dota, monkeypatch):
    def diverging(*_):
        raise ConfigError("Training diverged.")

    monkeypatch.setattr(engine, "train", diverging)
    monkeypatch.setattr("jdet_ses.reproduce.pace.seconds_per_step", lambda _: 1.0)
    result = invoke("a2s-2", "--dota", dota, "--json", status=2)
    assert states(result) == ["failed"] * 5 and "These runs failed" in result.stderr
    for name in ("a2s-figure-1c.png", "a2s-figure-7.png"):
        assert read_image(files(result)[name]).std() > 0


def test_mistakes_stop_everything_before_any_training(invoke, imagenet, dota, tmp_path):
    def mistake(*arguments):
        return invoke(*arguments, status=2).stderr

    three = "ses-3", "--imagenet", imagenet, "--dota", dota
    assert "Choose from ses-1" in mistake("ses-8")
    assert "unknown key train.step." in mistake("ses-6", "--set", "train.step=1")
    assert "nowhere" in mistake("ses-6", "--imagenet", tmp_path / "nowhere")
    assert "gone.safetensors" in mistake(*three, "--set", "finetune.train.init=gone.safetensors")
    (dota / "val/images/val0000.png").write_bytes(b"damaged")
    assert "val0000.png: cannot decode" in mistake(*three)
    (dota / "val/labelTxt/val0000.txt").write_text("1 2 3 ship 0\n")
    assert "val0000.txt:1" in mistake(*three)
    assert not (tmp_path / "out/small/runs").exists()
