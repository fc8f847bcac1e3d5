"""The training loop of classifiers and detectors alike."""

import logging
import math
import sys
import time
from contextlib import closing
from pathlib import Path

from loky import cpu_count
from tqdm import tqdm

from jdet_ses.config.experiment import Config
from jdet_ses.data.datasets import TrainingSet
from jdet_ses.data.loader import training_batches
from jdet_ses.data.tiles import DotaTiles
from jdet_ses.engine.build import Model, build_model
from jdet_ses.engine.checkpoint import Checkpoint, RunState, save_checkpoint
from jdet_ses.engine.optimizer import Optimizer, learning_rate
from jdet_ses.engine.run_folder import RunFolder, init_digest
from jdet_ses.engine.step import train_step
from jdet_ses.engine.weights import initialize, load_strictly
from jdet_ses.errors import ConfigError
from jdet_ses.layers import state
from jdet_ses.runtime import jt
from jdet_ses.structures import UNMATCHED

log = logging.getLogger(__name__)


def train(config: Config, dataset: TrainingSet, out: Path) -> RunState:
    """Train into `out`, or continue the run there. A finished run is left as it is."""
    folder, data_digest = RunFolder(out), dataset.digest()
    with folder.held():
        earlier = folder.earlier(config, data_digest)
        if earlier and earlier.run.finished:
            log.info("%s has already finished its %d steps.", out, earlier.run.steps)
            return earlier.run
        state.seed(config.train.seed)
        model = build_model(config.model, len(dataset.class_names), config.train.precision)
        run = earlier.run if earlier else _begin(config, model, dataset, data_digest)
        optimizer = Optimizer(state.trainable(model), config.train, run.pretrained)
        if earlier:
            load_strictly(model.state_dict(), earlier.model, folder.checkpoint)
            load_strictly(optimizer.moments, earlier.optimizer, folder.checkpoint)
            log.info("Continuing %s from step %d.", out, run.step)
        del earlier  # a second copy of the weights and moments
        folder.rewind_metrics(run.step)
        return _loop(run.model_copy(update={"config": config}), model, optimizer, dataset, folder)


def loader_workers(setting: int | str) -> int:
    """`auto` takes few when the model runs on the CPU, where they compete with it."""
    if isinstance(setting, int):
        return setting
    return min(cpu_count() - 1, 16) if jt.flags.use_cuda else cpu_count() // 8


def _begin(config: Config, model: Model, dataset: TrainingSet, data_digest: str) -> RunState:
    settings = config.train
    filled = initialize(model, settings.init, dataset.class_names) if settings.init else []
    if not filled and getattr(config.model, "freeze", False):
        raise ConfigError(
            "model.freeze would freeze random weights, because train.init is not set. Pass "
            "pretrained weights as --init, or train from scratch with --set model.freeze=false."
        )
    return RunState(
        config=config,
        class_names=dataset.class_names,
        step=0,
        steps=settings.steps or math.ceil(settings.epochs * len(dataset) / settings.batch_size),
        seconds=0,
        data_digest=data_digest,
        init_digest=init_digest(settings.init),
        pretrained=tuple(name for name in filled if name.startswith("backbone.")),
        radiometry=dataset.radiometry if isinstance(dataset, DotaTiles) else None,
    )


def _loop(
    run: RunState, model: Model, optimizer: Optimizer, dataset: TrainingSet, folder: RunFolder
) -> RunState:
    settings = run.config.train
    batches = training_batches(
        dataset,
        batch_size=settings.batch_size,
        pass_size=settings.pass_size or settings.batch_size,
        seed=settings.seed,
        start_step=run.step,
        steps=run.steps,
        workers=loader_workers(settings.workers),
    )
    bar = tqdm(
        desc=f"Training in {model.backbone.dtype}",
        initial=run.step,
        total=run.steps,
        unit="step",
        smoothing=0.05,
        mininterval=0.2 if sys.stderr.isatty() else 30,
        maxinterval=30,
    )
    started = time.monotonic() - run.seconds
    with closing(batches), bar:
        for passes in batches:
            state.seed(settings.seed, run.step + 1)
            rate = learning_rate(settings, run.step, run.steps)
            losses, norm = train_step(model, optimizer, passes, rate, run.step)
            _require_finite(losses | {"gradient norm": norm}, run.step + 1)
            shares = {UNMATCHED: losses.pop(UNMATCHED)} if UNMATCHED in losses else {}
            seconds, loss = time.monotonic() - started, sum(losses.values())
            run = run.model_copy(update={"step": run.step + 1, "seconds": seconds})
            epoch = run.step * settings.batch_size / len(dataset)
            progress = {"step": run.step, "epoch": epoch, "seconds": seconds, "lr": rate}
            folder.log(progress | {"loss": loss, "losses": losses, "grad_norm": norm} | shares)
            bar.set_postfix_str(f"epoch {epoch:.1f}, loss {loss:.3f}", refresh=False)
            bar.update()
            if run.finished or run.step % settings.checkpoint_every == 0:
                _save(run, model, optimizer, folder.checkpoint)
    return run


def _require_finite(values: dict[str, float], step: int) -> None:
    if broken := [name for name, value in values.items() if not math.isfinite(value)]:
        raise ConfigError(
            f"Training diverged at step {step}: not finite were {', '.join(broken)}. Nothing was "
            "saved from that step. Start again with a lower train.lr, or with train.clip set."
        )


def _save(run: RunState, model: Model, optimizer: Optimizer, path: Path) -> None:
    weights, moments = (
        {name: var.numpy() for name, var in variables.items()}
        for variables in (model.state_dict(), {} if run.finished else optimizer.moments)
    )
    save_checkpoint(path, Checkpoint(run, weights, moments))
