import json
import os
import runpy
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

SCRIPT = Path(__file__).resolve().parents[1] / "scripts/check_gpu.py"
script = SimpleNamespace(**runpy.run_path(SCRIPT))


def results(summary):
    return {line[:12].strip(): line[13:23].strip() for line in summary.read_text().splitlines()[1:]}


def test_each_step_gets_its_own_verdict_and_log(tmp_path):
    def step(name, *lines, share=100, **settings):
        return script.Step(name, share, [["sh", "-c", line] for line in lines], **settings)

    steps = [
        step("good", "echo on $JDET_SES_DEVICE"),
        step("bad", "echo broken >&2; exit 3", f"touch {tmp_path}/never"),
        step("slow", f"sleep 600 & echo $! > {tmp_path}/child; wait", share=2),
        step("blocked", f"touch {tmp_path}/never", obstacle="it needs a tool"),
        step("last", "true"),
    ]
    summary = tmp_path / "summary.txt"
    assert not script.run_steps(steps, summary, "A GPU", time.monotonic() + 100)
    assert list(results(summary).values()) == ["passed", "FAILED", "TIMED OUT", "NOT RUN", "passed"]
    assert "status 3: broken" in summary.read_text() and not (tmp_path / "never").exists()
    assert (tmp_path / "good.log").read_text().endswith("on cuda\n")
    child = Path("/proc", (tmp_path / "child").read_text().strip(), "cmdline")
    assert not child.exists() or not child.read_text()
    assert script.run_steps(steps[:1], summary, "A GPU", time.monotonic() + 100)
    assert not script.run_steps(steps[3:], summary, "A GPU", time.monotonic() + 100)


@pytest.mark.parametrize(
    ("part", "steps"),
    [
        ("kernels", ["doctor", "tests", "memcheck", "racecheck"]),
        ("training", ["s2anet_ses", "gliding_ses", "a2s_det", "benchmarks"]),
    ],
)
def test_without_a_gpu_nothing_passes(part, steps, tmp_path):
    command = [sys.executable, SCRIPT, part, "--out", tmp_path]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 1 and "reports no GPU" in done.stdout
    assert results(tmp_path / f"{part}.txt") == dict.fromkeys(steps, "NOT RUN")


def test_the_tests_that_it_names_exist():
    (command,) = script.kernel_steps(None)[1].commands
    files = [word for word in command if isinstance(word, Path)]
    assert files and all(path.is_file() for path in files)


@pytest.mark.parametrize(
    ("status", "log", "result"),
    [
        (0, "========= ERROR SUMMARY: 0 errors", "passed"),
        (0, "========= RACECHECK SUMMARY: 0 hazards displayed (0 errors, 0 warnings)", "passed"),
        (0, "========= RACECHECK SUMMARY: 2 hazards displayed (0 errors, 2 warnings)", "FAILED"),
        (1, "========= ERROR SUMMARY: 0 errors", "FAILED"),  # a check failed under it
        (0, "", "FAILED"),
        (1, "========= Error: Device not supported.", "NOT RUN"),
    ],
)
def test_only_a_clean_sanitizer_summary_passes(status, log, result):
    assert script.judge_sanitizer(status, log)[0] == result


@pytest.mark.parametrize(
    ("slope", "score", "result"), [(-1, 0.2, "passed"), (1, 0.2, "FAILED"), (-1, 0, "FAILED")]
)
def test_a_finetune_must_learn(slope, score, result, tmp_path):
    lines = [{"step": i, "seconds": 9 + i / 4, "loss": 50 + slope * i} for i in range(1, 21)]
    (tmp_path / "metrics.jsonl").write_text("\n".join(map(json.dumps, lines)))
    verdict, remark = script.judge_finetune(tmp_path, True, 0, f'Training\n{{"map": {score}}}\n')
    assert verdict == result and "0.250 s a step" in remark
