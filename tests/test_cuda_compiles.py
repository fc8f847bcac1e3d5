import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from entry_points import entry_points

from jdet_ses.errors import SetupError
from jdet_ses.runtime import cuda
from jdet_ses.runtime.toolchain import KERNELS


@pytest.fixture(scope="module")
def dry_run():
    try:
        cuda.working_toolkit()
    except SetupError as error:
        if os.environ.get("JDET_SES_REQUIRE_NVCC"):
            raise
        pytest.skip(str(error))
    script = Path(__file__).parent / "cuda_dryrun/compile_kernels.py"
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-6000:]
    return json.loads(done.stdout.splitlines()[-1]) | {"stderr": done.stderr}


def test_every_kernel_compiles_for_sm_90(dry_run):
    assert "-code=sm_90" in dry_run["flags"] and "fast_math" not in dry_run["flags"]
    assert entry_points() <= set().union(*dry_run["launched"].values())


@pytest.mark.parametrize("kind", ["classifier", "s2anet", "gliding", "retinanet"])
def test_each_family_compiles_a_step_and_a_prediction(dry_run, kind):
    assert {"conv_backward_weight", "clip_factor"} <= set(dry_run["launched"][f"{kind} step"])
    assert "conv_forward" in dry_run["launched"][f"{kind} prediction"]


def test_a_planted_cuda_error_fails_the_compile(dry_run):
    assert dry_run["planted"] and 'host__ function("jd::only_on_the_host' in dry_run["stderr"]


def test_jittors_nccl_module_builds_and_calls_the_library(dry_run):
    if "nccl" not in dry_run and not os.environ.get("JDET_SES_REQUIRE_MPI"):
        pytest.skip("needs Open MPI and NCCL")
    assert "ncclAllReduce" in dry_run["nccl"] and "invalid argument" in dry_run["nccl"]


def test_a_training_step_never_waits_for_the_device(dry_run):
    calls = set(re.findall(r"^dryrun: (\w+)", dry_run["stderr"], re.MULTILINE))
    assert "cudaMemcpyAsync" in calls
    assert not [call for call in calls if call == "cudaMemcpy" or "Synchronize" in call]
    # Our kernels are only compiled there. Their one way to wait is `fetch`, which `nms` alone uses.
    users = {path.name for path in KERNELS.glob("*.h") if "fetch(" in path.read_text()}
    assert users == {"loops.h", "nms.h"}
    assert not any("nms" in used for work, used in dry_run["launched"].items() if "step" in work)
