"""How closely a trained model's sampling follows transformations. See docs/equivariance.md."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from loky import cpu_count
from tqdm import tqdm

from jdet_ses.data.crops import Crops, validation_crops
from jdet_ses.data.trials import Trial, draw_trials
from jdet_ses.engine.masks import compare_masks, sampling_strides
from jdet_ses.engine.predict import Trained
from jdet_ses.errors import CheckpointError
from jdet_ses.geometry.transforms import RANGES, TRANSFORMATIONS
from jdet_ses.metrics.equivariance import Comparison, EquivarianceScore


class Plan(NamedTuple):
    crops: Crops
    trials: list[Trial]
    seed: int


def measure_equivariance(
    trained: Trained, root: Path, images: int = 5000, seed: int = 0
) -> EquivarianceScore:
    """AEMD on this many validation images, or on all if there are fewer."""
    return measure(trained, plan_trials(trained, root, images, seed))


def measure(trained: Trained, plan: Plan) -> EquivarianceScore:
    crops, seed = plan.crops, plan.seed
    trials = sorted(plan.trials, key=lambda trial: trial.index)  # so each scene is decoded once
    terms: dict[str, list[float]] = {name: [] for name in TRANSFORMATIONS}
    with (
        ThreadPoolExecutor(cpu_count()) as pool,
        tqdm(desc="Comparing masks", total=len(trials), unit="image", mininterval=1) as bar,
    ):
        for batch in compare_masks(trained.model.backbone, trials, crops.read):
            for comparison, term in zip(batch, pool.map(Comparison.aemd, batch), strict=True):
                terms[comparison.transformation].append(term)
            bar.update(len(batch) // len(terms))
    strides = ", ".join(map(str, sorted({trial.stride for trial in trials})))
    protocol = (
        f"{crops.description}; {RANGES}; masks at stride {strides}; "
        f"distances in cells, over 112; seed {seed}"
    )
    aemd = {name: fmean(values) for name, values in terms.items()}
    return EquivarianceScore(aemd, len(trials), protocol)


def example_comparisons(trained: Trained, plan: Plan) -> list[Comparison]:
    """Of the comparisons behind that score, those of the first image drawn for each stride."""
    first = {trial.stride: trial for trial in reversed(plan.trials)}
    chosen = [first[stride] for stride in sorted(first)]
    batches = compare_masks(trained.model.backbone, chosen, plan.crops.read)
    return [comparison for batch in batches for comparison in batch]


def plan_trials(trained: Trained, root: Path, images: int, seed: int) -> Plan:
    if images < 1:
        raise ValueError(f"AEMD needs at least one image, but images is {images}.")
    strides = sampling_strides(trained.model.backbone)
    if not strides:
        raise CheckpointError(
            "The checkpoint's backbone has no SES, SA or deformable layer, so it has no sampling "
            "masks to measure. Pass one trained from a config such as imagenet/ses_net10, "
            "imagenet/san10 or imagenet/dcnv2_c."
        )
    crops = validation_crops(root, trained.config.data, trained.radiometry)
    return Plan(crops, draw_trials(len(crops), images, crops.size, strides, seed), seed)
