"""Predict generated GeoTIFFs of growing size, and print the memory, the time and the model's share.

Reading is the reader thread's CPU time. It overlaps the rest, so the shares need not sum to one.

python benchmarks/large_scene.py runs/demo/finetune/last.safetensors --sides 10000 40000
"""

import argparse
import multiprocessing
import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import rasterio
from rasterio.windows import Window

from jdet_ses.data.pixels.images import read_image
from jdet_ses.data.pixels.rasters import RasterView
from jdet_ses.data.synthetic import generate_dota

PATTERN = 1024
LAYOUTS = {
    "tiled": {"count": 3, "dtype": "uint8", "compress": "jpeg", "photometric": "ycbcr"}
    | {"tiled": True, "blockxsize": 512, "blockysize": 512},
    "striped": {"count": 1, "dtype": "uint16", "compress": "zstd", "zstd_level": 1},
}


def write_scene(path: Path, side: int, layout: str) -> None:
    """A mosaic of generated scenes, repeated. It is crowded: about 170 objects to a megapixel."""
    generate_dota(path.parent, train_scenes=16, val_scenes=0, size=PATTERN // 4, seed=0)
    pieces = [read_image(scene) for scene in sorted(path.parent.glob("train/images/*"))]
    pattern = np.vstack([np.hstack(pieces[start : start + 4]) for start in range(0, 16, 4)])
    bands = pattern.transpose(2, 0, 1)
    if layout == "striped":
        bands = (bands.mean(axis=0, keepdims=True) * 8).astype(np.uint16)  # 11 bits
    row = np.tile(bands, side // PATTERN + 1)[..., :side]
    place = {"crs": "EPSG:32631", "transform": rasterio.Affine(0.3, 0, 5e5, 0, -0.3, 5.76e6)}
    with rasterio.open(
        path, "w", "GTiff", side, side, bigtiff=True, **place, **LAYOUTS[layout]
    ) as file:
        for top in range(0, side, PATTERN):
            height = min(PATTERN, side - top)
            file.write(row[:, :height], window=Window(0, top, side, height))


def timed(function: Callable, clock: Callable[[], float], seconds: list[float]) -> Callable:
    def wrapper(*arguments: Any) -> Any:
        before = clock()
        result = function(*arguments)
        seconds.append(clock() - before)
        return result

    return wrapper


def measure(checkpoint: Path, scene: Path, overrides: list[str]) -> dict[str, float]:
    """What `predict --out found.gpkg` does, from importing Jittor to the finished layer."""
    started = time.perf_counter()
    from jdet_ses.engine.predict import Detector, load
    from jdet_ses.runner.prediction import predict_into

    detector = load(checkpoint, overrides)
    assert isinstance(detector, Detector)
    in_model, in_reading = [], []
    detector.run = timed(detector.run, time.perf_counter, in_model)
    RasterView.read = timed(RasterView.read, time.thread_time, in_reading)
    count = predict_into(detector, {"scene": scene}, [scene.with_suffix(".gpkg")], None)
    seconds = time.perf_counter() - started
    (peak,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return {
        "seconds": seconds,
        "model": sum(in_model),
        "reading": sum(in_reading),
        "MB": int(peak) / 976.5625,
        "found": count,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path, help="a detector trained on generated data")
    parser.add_argument("--sides", type=int, nargs="+", default=[10_000, 40_000])
    parser.add_argument("--layout", choices=LAYOUTS, default="tiled")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    overrides = ["data.overlap=0.125", *arguments.set]
    print("| Side | Detections | Peak memory | Time | A megapixel | In the model | Reading |")
    print("|---|---|---|---|---|---|---|")
    for side in arguments.sides:
        fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        with TemporaryDirectory() as folder, fresh:
            scene = Path(folder, "scene.tif")
            write_scene(scene, side, arguments.layout)
            result = fresh.submit(measure, arguments.checkpoint, scene, overrides).result()
        seconds = result["seconds"]
        print(
            f"| {side:,} | {result['found']:,} | {result['MB']:,.0f} MB | {seconds:.1f} s "
            f"| {seconds / side**2 * 1e9:.0f} ms | {result['model'] / seconds:.1%} "
            f"| {result['reading'] / seconds:.1%} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
