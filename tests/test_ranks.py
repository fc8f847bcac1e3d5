"""Several ranks on this machine's loopback, through Open MPI."""

import json
import os
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from runs import (
    ended,
    keep_copies,
    metrics,
    saved,
    small,
    start,
    train,
    train_command,
    wait_for_step,
)

from jdet_ses.config.loading import load_recipe, with_overrides
from jdet_ses.data.synthetic import generate_dota, generate_imagenet
from jdet_ses.runtime import jt
from jdet_ses.runtime.launcher import mpirun
from jdet_ses.runtime.placement import Placement, placement, show_only_own_gpu

needs_mpi = pytest.mark.skipif(
    not (shutil.which("mpicc") or os.environ.get("JDET_SES_REQUIRE_MPI"))
    or bool(jt.flags.use_cuda),
    reason="needs Open MPI, and the CPU as the device",
)

# An odd batch, so that the ranks' shares differ. SGD shows a wrong scale that AdamW would hide.
PLAIN = [
    "train.steps=2",
    "train.batch_size=5",
    "train.precision=fp32",
    "train.warmup_steps=0",
    "train.optimizer={kind: sgd}",
    "train.lr=0.001",
    "model.backbone.widths=[32, 32, 32, 32, 32]",
    "model.backbone.ses.noise_variance=0.01",
]
GLIDING = (
    "model={kind: gliding, freeze: false, width: 32, head_width: 32, proposals: 50, "
    "sampled_rois: 16, backbone: {kind: ses_net, depth: 10}}"
)


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    """Most have no objects, so that some rank's part of a batch has none."""
    root = tmp_path_factory.mktemp("dota")
    generate_dota(root, train_scenes=10, val_scenes=3, size=128, seed=0)
    for path in sorted(root.glob("train/labelTxt/*"))[3:]:
        path.write_text("")
    return root


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    root = tmp_path_factory.mktemp("imagenet")
    generate_imagenet(root, train_per_class=3, val_per_class=9, size=64, seed=0)
    return root


def config_of(kind):
    if kind == "classifier":
        return with_overrides(load_recipe("generated").pretrain, PLAIN)
    if kind == "s2anet":
        return small(*PLAIN)
    return small(GLIDING, *PLAIN)


@needs_mpi
@pytest.mark.parametrize("kind", ["classifier", "s2anet", "gliding"])
def test_two_ranks_give_the_weights_of_one(kind, scenes, images, tmp_path):
    config, data = config_of(kind), images if kind == "classifier" else scenes
    one, two = tmp_path / "one", tmp_path / "two"
    alone = train(data, one, config=config).model
    printed, _ = ended(start(train_command(config, data, two, "--devices", "2", "--json")))
    assert json.loads(printed)["steps"] == 2
    for ours, theirs in zip(metrics(one), metrics(two), strict=True):
        assert theirs["losses"] == pytest.approx(ours["losses"], rel=1e-3)
        assert theirs["grad_norm"] == pytest.approx(ours["grad_norm"], rel=1e-3)
    for name, array in saved(two).model.items():
        np.testing.assert_allclose(array, alone[name], rtol=1e-4, atol=2e-6, err_msg=name)

    if kind != "gliding":
        command = [sys.executable, "-m", "jdet_ses", "evaluate", str(two / "last.safetensors")]
        command += ["--data", str(data), "--json", "--set", "train.workers=0"]
        command += ["--set", "model.min_score=0.001"] * (kind == "s2anet")
        assert ended(start([*mpirun(2), *command]))[0] == ended(start(command))[0]


@needs_mpi
def test_two_ranks_continue_the_run_of_one(images, tmp_path, monkeypatch):
    config = with_overrides(config_of("classifier"), ["train.checkpoint_every=1"])
    keep_copies(monkeypatch)
    alone = train(images, tmp_path / "one", config=config).model
    ended(start(train_command(config, images, tmp_path / "step-1", "--devices", "2")))
    assert [record["step"] for record in metrics(tmp_path / "step-1")] == [2]
    for name, array in saved(tmp_path / "step-1").model.items():
        np.testing.assert_allclose(array, alone[name], rtol=1e-4, atol=2e-6, err_msg=name)


def ranks_of(out):
    """The processes whose command names `out`, by their rank."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if os.fsencode(out) in (process / "cmdline").read_bytes():
                variables = (process / "environ").read_bytes().split(b"\0")
                found |= {v[-1:]: int(process.name) for v in variables if b"WORLD_RANK=" in v}
        except OSError:  # it has ended
            continue
    return found


@needs_mpi
def test_a_job_saves_on_a_signal_and_ends_when_a_rank_dies(scenes, tmp_path):
    out, config = tmp_path / "run", small("train.steps=5000", "train.checkpoint_every=5000")
    job = start(train_command(config, scenes, out, "--devices", "2"))
    wait_for_step(job, out, 2)
    os.killpg(job.pid, signal.SIGINT)
    assert ended(job, 130)[1].count("Stopped at step") == 1
    step = saved(out).run.step

    job = start([*mpirun(2), *train_command(config, scenes, out)])
    wait_for_step(job, out, step + 1)
    os.kill(ranks_of(out)[b"1"], signal.SIGKILL)
    assert "rank 1" in ended(job, None)[1]
    assert saved(out).run.step == step and not ranks_of(out)


@needs_mpi
def test_all_ranks_skip_together_and_stop_together(scenes, tmp_path):
    config = small("train.lr=1e30", "train.checkpoint_every=100")
    _, said = ended(start([*mpirun(2), *train_command(config, scenes, tmp_path / "run")]), 2)
    assert (
        said.count("diverged at step 2") == 1 and len(metrics(tmp_path / "run")[1]["images"]) == 4
    )


@needs_mpi
def test_one_ranks_mistake_ends_the_job_with_its_message(images, tmp_path):
    data, config = shutil.copytree(images, tmp_path / "data"), config_of("classifier")
    config = with_overrides(config, ["train.steps=50"])
    broken = sorted(data.glob("train/*/*"))[0]
    broken.write_bytes(broken.read_bytes()[:60])
    _, said = ended(start([*mpirun(2), *train_command(config, data, tmp_path / "run")]), 2)
    assert said.count(str(broken)) == 1 and "Traceback" not in said


@pytest.mark.parametrize(
    ("variables", "expected", "gpu"),
    [
        ({}, Placement(), None),
        (
            {"OMPI_COMM_WORLD_": "RANK=5 SIZE=8 LOCAL_RANK=1 LOCAL_SIZE=4"},
            Placement(5, 8, 1, 4),
            "1",
        ),
        (
            {
                "OMPI_COMM_WORLD_": "RANK=1 SIZE=2 LOCAL_RANK=1 LOCAL_SIZE=2",
                "CUDA_": "VISIBLE_DEVICES=6,3",
            },
            Placement(1, 2, 1, 2),
            "3",
        ),
        (
            {
                "OMPI_COMM_WORLD_": "RANK=2 SIZE=3 LOCAL_RANK=2 LOCAL_SIZE=3",
                "CUDA_": "VISIBLE_DEVICES=6,3",
            },
            Placement(2, 3, 2, 3),
            "",
        ),
        (
            {
                "SLURM_": "PROCID=6 LOCALID=2 STEP_NUM_TASKS=8 STEP_NUM_NODES=2",
                "PMIX_": "RANK=6",
                "CUDA_": "VISIBLE_DEVICES=0",
            },
            Placement(6, 8, 2, 4),
            "0",
        ),
        ({"SLURM_": "PROCID=6 LOCALID=2 STEP_NUM_TASKS=8 STEP_NUM_NODES=2"}, Placement(), None),
    ],
)
def test_each_launcher_places_a_rank_on_its_own_gpu(monkeypatch, variables, expected, gpu):
    pairs = (prefix + pair for prefix, text in variables.items() for pair in text.split())
    monkeypatch.setattr(os, "environ", dict(pair.split("=") for pair in pairs))
    show_only_own_gpu()
    assert (placement(), os.environ.get("CUDA_VISIBLE_DEVICES")) == (expected, gpu)
