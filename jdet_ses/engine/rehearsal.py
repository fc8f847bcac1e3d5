"""Compiles what a job's ranks will need, once, before they start."""

from collections.abc import Sequence

import numpy as np

from jdet_ses.config.data import DotaConfig
from jdet_ses.config.experiment import Config
from jdet_ses.engine.build import build_model
from jdet_ses.engine.optimizer import Optimizer
from jdet_ses.engine.step import train_step
from jdet_ses.layers import state
from jdet_ses.runtime import jt
from jdet_ses.runtime.mpi import start_mpi, start_nccl
from jdet_ses.structures import Batch

_SIDE = 128  # sizes are no part of a kernel's source, so any will do


def rehearse(configs: Sequence[Config]) -> None:
    """Build the MPI modules, and take one training step of each config's model on blank images."""
    start_mpi()
    if jt.flags.use_cuda:
        start_nccl()
    images, labels = np.zeros((2, _SIDE, _SIDE, 3), np.uint8), np.zeros((2, 1), np.int32)
    for config in configs:
        polygons = np.zeros((2, 1, 8)) if isinstance(config.data, DotaConfig) else None
        model = build_model(config.model, 2, config.train.precision)
        optimizer = Optimizer(state.trainable(model), config.train, slow=())
        train_step(model, optimizer, [Batch(images, labels, polygons)], 0.0, 0)
    jt.sync_all(True)
