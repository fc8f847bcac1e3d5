"""How the tables are to be rebuilt, and the folders that keep each way apart."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import Field, PositiveInt

from jdet_ses.config.section import Section
from jdet_ses.config.yaml_files import read_yaml
from jdet_ses.runner.fingerprints import digest

BUDGETS = Path(__file__).with_name("budgets")


class SampleSize(Section):
    classes: PositiveInt
    train_images: PositiveInt  # in each class
    val_images: PositiveInt
    train_scenes: PositiveInt
    test_scenes: PositiveInt  # in val, and in test


class Budget(Section):
    name: str
    warning: str | None = None  # heads every output
    public_weights: bool  # without them, the detectors that would use them start at random
    aemd_images: PositiveInt
    sample: SampleSize | None = None
    overrides: tuple[str, ...] = Field((), alias="set")


def load_budget(name: str) -> Budget:
    return Budget(name=name, **read_yaml(BUDGETS / f"{name}.yaml"))


@dataclass(frozen=True)
class Settings:
    out: Path
    budget: Budget
    submit: bool = False
    pretraining: bool = True
    overrides: tuple[str, ...] = ()

    @property
    def home(self) -> Path:
        return self.out.resolve() / self.budget.name

    @property
    def runs(self) -> Path:
        """A run's folder is named after its whole config, so all ways can share this one."""
        return self.home / "runs"

    @property
    def tables(self) -> Path:
        suffixes = {
            "-submit": self.submit,
            "-no-pretraining": not self.pretraining,
            f"-set-{digest(self.overrides)[:8]}": bool(self.overrides),
        }
        return self.home / "".join(["tables", *(text for text, used in suffixes.items() if used)])
