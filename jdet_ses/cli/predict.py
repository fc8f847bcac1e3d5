"""`jdet-ses predict`."""

import json
from pathlib import Path

import click

from jdet_ses.cli import options
from jdet_ses.errors import CheckpointError, DataError


@click.command()
@click.argument("checkpoint", type=options.PATH)
@click.argument("images", type=options.PATH, nargs=-1, required=True, metavar="IMAGE_OR_DIR...")
@click.option("--out", type=options.PATH, required=True, help="A folder, or a submission .zip.")
@options.overrides
@options.as_json
def predict(
    checkpoint: Path, images: tuple[Path, ...], out: Path, overrides: tuple[str, ...], as_json: bool
) -> None:
    """Detect objects, and write Task1_<class>.txt files."""
    from jdet_ses.data.detection_files import by_class, check_destination, write_detections
    from jdet_ses.data.images import images_by_name

    if out.suffix.lower() in (".geojson", ".gpkg"):
        raise DataError(f"{out}: GIS layers cannot be written yet. Give a folder or a .zip.")
    named = images_by_name(images)

    from jdet_ses.engine.evaluate import detect_all
    from jdet_ses.engine.predict import Detector, load

    detector = load(checkpoint, overrides)
    if not isinstance(detector, Detector):
        raise CheckpointError(f"{checkpoint} holds a classifier. Pass a detector's checkpoint.")
    check_destination(out, detector.class_names)
    found = detect_all(detector, named)
    write_detections(out, by_class(found, detector.class_names))
    count = sum(map(len, found.values()))
    result = {"images": len(found), "detections": count, "out": str(out)}
    text = f"Wrote {count:,} detections in {len(found):,} images to {out}"
    click.echo(json.dumps(result) if as_json else text)
