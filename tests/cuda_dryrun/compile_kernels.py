"""Has Jittor compile and link every kernel for sm_90, with no GPU. No kernel runs.

Prints JSON: the compile flags, and the functions that were launched.
"""

import json
import os

import numpy as np
from stub_root import stub_root

from jdet_ses.runtime import cuda

root = stub_root()
cuda.gpu_name, cuda.build_root = lambda: "a stub GPU", lambda: root
os.environ["JDET_SES_DEVICE"] = "cuda"
DETECTORS = ("s2anet_ses", "gliding_sa", "gliding_dcnv2", "a2s_det_r50")


def main():
    from jdet_ses import ops
    from jdet_ses.config.loading import load_config, load_recipe
    from jdet_ses.engine.build import build_model
    from jdet_ses.engine.optimizer import Optimizer
    from jdet_ses.engine.step import train_step
    from jdet_ses.layers import state
    from jdet_ses.runtime import jt
    from jdet_ses.structures import Batch

    # Jittor silences nvcc, which only warns when shared code calls a host function on the device.
    strict = " --Werror=cross-execution-space-call "
    jt.flags.nvcc_flags = jt.flags.nvcc_flags.replace(" -w ", strict)
    launched, code = set(), jt.code

    def recording(*arguments, **named):
        launched.add(named.get("cuda_src", "").partition("(")[0].removeprefix("jd::"))
        return code(*arguments, **named)

    jt.code = recording
    images, labels = np.zeros((2, 64, 64, 3), np.uint8), np.zeros((2, 1), np.int32)
    batch = Batch(images, labels, np.ones((2, 1, 8)))
    small = ["model.backbone.depth=26", "model.width=32"]
    configs = [
        load_recipe("generated").pretrain,
        *(load_config(f"dota/{name}", small) for name in DETECTORS),
    ]
    for config in configs:
        # A GPU would choose bf16. To keep the check short, only two models also compile in fp32.
        for precision in ("bf16", "fp32") if config in configs[:2] else ("bf16",):
            model = build_model(config.model, 3, precision)
            optimizer = Optimizer(state.trainable(model), config.train, slow=())
            train_step(model, optimizer, [batch, batch], rate=0.1, step=0)
            state.set_training(model, False)
            with jt.no_grad():
                model.predict(images)
    for iou, nms, width in [
        (ops.rotated_iou, ops.rotated_nms, 5),
        (ops.polygon_iou, ops.polygon_nms, 8),
    ]:
        for dtype in (np.float32, np.float64):
            shapes = np.ones((4, width), dtype)
            iou(shapes, shapes)
            nms(shapes, np.ones(4), 0.5)
    print(json.dumps({"flags": jt.flags.nvcc_flags, "launched": sorted(launched)}))


main()
