"""Train a small detector for a long time, and show whether memory or the step's time drifts.

python benchmarks/long_run.py [--steps 2000]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import yaml

from jdet_ses.config.loading import load_recipe
from jdet_ses.data.synthetic import generate_dota

PARTS = 10


def resident_megabytes(pid: int) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2000)
    steps = parser.parse_args().steps
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        generate_dota(root / "data", train_scenes=100, val_scenes=1, size=256, seed=0)
        config, log = root / "config.yaml", root / "run/metrics.jsonl"
        config.write_text(yaml.safe_dump(load_recipe("generated").finetune.model_dump(mode="json")))
        command = ["train", config, "--data", root / "data", "--out", log.parent]
        command += ["--set", f"train.steps={steps}", "--set", "train.batch_size=4"]
        memory = np.zeros(PARTS)
        with subprocess.Popen([sys.executable, "-m", "jdet_ses", *command]) as run:
            while run.poll() is None:
                done = log.read_bytes().count(b"\n") if log.exists() else 0
                part = min(done * PARTS // steps, PARTS - 1)
                memory[part] = max(memory[part], resident_megabytes(run.pid))
                time.sleep(0.5)
        if run.returncode:
            sys.exit(run.returncode)
        seconds = [json.loads(line)["seconds"] for line in log.read_text().splitlines()]
    print("| Steps up to | Median step | Peak memory |\n|---|---|---|")
    for part, times in enumerate(np.array_split(np.diff(seconds, prepend=0), PARTS)):
        last = (part + 1) * steps // PARTS
        print(f"| {last:,} | {np.median(times) * 1e3:.1f} ms | {memory[part]:.0f} MB |")


if __name__ == "__main__":
    main()
