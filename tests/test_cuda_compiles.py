import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from jdet_ses.errors import SetupError
from jdet_ses.runtime import cuda
from jdet_ses.runtime.toolchain import KERNELS


def entry_points():
    """The functions that take tensors and that no other kernel code calls."""
    text = "\n".join(path.read_text() for path in KERNELS.glob("*.h"))
    names = set(re.findall(r"^(?:inline )?void (\w+)\(\s*Tensor<", text, re.MULTILINE))
    return {name for name in names if len(re.findall(rf"\b{name}[(<]", text)) == 1}


def test_every_kernel_compiles_for_sm_90():
    try:
        cuda.build_root()
    except SetupError as error:
        if os.environ.get("JDET_SES_REQUIRE_NVCC"):
            raise
        pytest.skip(str(error))
    script = Path(__file__).parent / "cuda_dryrun/compile_kernels.py"
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-6000:]
    result = json.loads(done.stdout.splitlines()[-1])
    assert "-code=sm_90" in result["flags"] and "fast_math" not in result["flags"]
    assert "cross-execution-space-call" in result["flags"]
    expected = entry_points()
    assert {"nms", "ses_attend_backward", "conv_backward_weight"} <= expected
    assert expected <= {name.partition("<")[0] for name in result["launched"]}
