"""Runs that earlier releases wrote. Never write these files again: add a folder for a new format.

Each is a tiny S²ANet, stopped two steps before its end, with what it then found in one scene.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors
from runs import metrics, saved, train

import jdet_ses
from jdet_ses.engine.checkpoint import FORMAT_VERSION

STORED = Path(__file__).parent / "stored"
every_format = pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))


@every_format
def test_a_stored_checkpoint_finds_what_it_found(version):
    folder = STORED / f"format-{version}"
    with safetensors.safe_open(folder / "last.safetensors", "np") as file:
        assert file.metadata()["jdet_ses.format"] == str(version)
    scene = min(STORED.glob("scenes/train/images/*"))
    found = jdet_ses.load(folder / "last.safetensors").predict(scene)
    expected = json.loads((folder / "expected.json").read_text())
    sure = found.scores > 0.3
    assert [found.class_names[label] for label in found.labels[sure]] == expected["classes"] != []
    np.testing.assert_allclose(found.scores[sure], expected["scores"], atol=1e-3)
    np.testing.assert_allclose(found.polygons[sure], expected["polygons"], atol=0.05)


@every_format
def test_a_stored_run_continues(version, tmp_path):
    out = shutil.copytree(STORED / f"format-{version}", tmp_path / "run")
    before = saved(out).run
    after = train(STORED / "scenes", out, config=before.config).run
    assert (before.step, after.step, after.finished) == (300, 302, True)
    assert [record["step"] for record in metrics(out)] == [301, 302]
    assert metrics(out)[0]["loss"] < 1  # an untrained model's is above 3
