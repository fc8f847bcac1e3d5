"""Has Jittor compile and link every kernel for sm_90, with no GPU. No kernel runs.

Each model takes a training step and predicts. Jittor compiles its own ops as it meets them. Ours
are collected, and compiled together at the end, because nvcc spends most of its time on headers.
Then `planted.h` takes the same way. Prints JSON: the compile flags, the functions that each kind of
model launched, what nvcc said of the planted error, and what NCCL said.
"""

import json
import os
import re
import shutil
from collections import defaultdict
from pathlib import Path
from unittest.mock import patch

import numpy as np
from stub_root import stub_root

from jdet_ses.runtime import cuda, startup

DETECTORS = ("s2anet_ses", "gliding_sa", "gliding_dcnv2", "a2s_det_r50")
PARTS = 2  # sources to compile at once

root, environment = stub_root(), startup._environment


def unoptimized(cuda_root):
    """Nothing runs for long here, and Jittor's core builds much sooner this way."""
    variables = environment(cuda_root)
    flags = variables["cc_flags"].replace("-O2", "-O0")
    return variables | {"cc_flags": flags, "cache_name": variables["cache_name"] + "_O0"}


cuda.chosen_root, startup._environment = lambda: root, unoptimized


def use_everything(jt):
    """Yields the name of each piece of work once it is done."""
    from jdet_ses import ops
    from jdet_ses.config.loading import load_config, load_recipe
    from jdet_ses.engine.build import build_model
    from jdet_ses.engine.optimizer import Optimizer
    from jdet_ses.engine.step import train_step
    from jdet_ses.layers import state
    from jdet_ses.structures import Batch

    images, labels = np.zeros((2, 64, 64, 3), np.uint8), np.zeros((2, 1), np.int32)
    batch = Batch(images, labels, np.ones((2, 1, 8)))
    small = ["model.backbone.depth=26", "model.width=32"]
    detectors = [load_config(f"dota/{name}", small) for name in DETECTORS]
    for config in (load_recipe("generated").pretrain, *detectors):
        for precision in ("bf16", "fp32"):
            model = build_model(config.model, 3, precision)
            optimizer = Optimizer(state.trainable(model), config.train, slow=())
            train_step(model, optimizer, [batch, batch], rate=0.1, step=0)
            with patch.dict(os.environ, DRYRUN_TRACE="1"):  # the stubs print this step's calls
                train_step(model, optimizer, [batch, batch], rate=0.1, step=1)
            yield f"{config.model.kind} step"
            state.set_training(model, False)
            with jt.no_grad():
                model.predict(images)
            yield f"{config.model.kind} prediction"
    for iou, nms, width in [
        (ops.rotated_iou, ops.rotated_nms, 5),
        (ops.polygon_iou, ops.polygon_nms, 8),
    ]:
        for dtype in (np.float32, np.float64):
            shapes = np.ones((4, width), dtype)
            iou(shapes, shapes)
            nms(shapes, np.ones(4), 0.5)
    yield "geometry"


def compile_together(jt, calls, parts):
    compiled = []
    for part in np.array_split(sorted(calls), parts):
        header, source = "".join(dict.fromkeys(part[:, 0])), "\n".join(part[:, 1])
        never = f"if (out0->num > 1) {{\n{source}\n}}"
        compiled.append(jt.code((1,), "float32", [], cuda_header=header, cuda_src=never))
    jt.sync(compiled)


def planted_error(jt):
    header = Path(__file__).with_name("planted.h").read_text()
    try:
        compile_together(jt, [(header, "jd::planted(jd::Tensor<float>(out0));")], 1)
    except RuntimeError as error:
        return str(error)
    return None


def nccl_sum(jt):
    """What NCCL says to a sum without ranks, which shows that Jittor's op was built."""
    from jdet_ses.runtime.mpi import start_nccl

    start_nccl()
    try:
        jt.compile_extern.nccl_ops.nccl_all_reduce(jt.empty(1)).sync()
    except RuntimeError as error:
        return str(error)
    return None


def main():
    from jdet_ses.runtime import jt

    # Jittor silences nvcc, which only warns when shared code calls a host function on the device.
    strict = " --Werror=cross-execution-space-call "
    jt.flags.nvcc_flags = jt.flags.nvcc_flags.replace(" -w ", strict)
    calls, code = set(), jt.code

    def collect(shapes, dtypes, inputs, *, cuda_header, cuda_src, **unused):
        calls.add((cuda_header, re.sub(r"\((in|out)\d+\)", "(out0)", cuda_src)))
        # A negative length is an upper bound.
        shapes = [[max(length, 0) for length in shape] for shape in shapes]
        return list(map(jt.empty, shapes, dtypes))

    jt.code = collect
    launched, everything = defaultdict(list), set()
    for work in use_everything(jt):
        launched[work] += {re.match(r"jd::(\w+)", source)[1] for _, source in calls}
        everything |= calls
        calls.clear()
    jt.code = code
    compile_together(jt, everything, PARTS)
    result = {"flags": jt.flags.nvcc_flags, "launched": launched, "planted": planted_error(jt)}
    if shutil.which("mpicc") and (root / "lib64/libnccl.so").exists():
        result["nccl"] = nccl_sum(jt)
    print(json.dumps(result))


main()
