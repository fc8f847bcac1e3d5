"""`jdet-ses doctor`."""

import json
from dataclasses import asdict
from textwrap import indent
from typing import TYPE_CHECKING

import click

from jdet_ses.cli import options

if TYPE_CHECKING:
    from jdet_ses.doctor.devices import Examination

_FAILURES_SHOWN = 10


@click.command()
@options.as_json
def doctor(as_json: bool) -> None:
    """Report the toolchain, and check every kernel on every device.

    Each kernel is built, and compared with a NumPy or shapely reference, forward and backward, on
    the CPU and on each GPU. Set JDET_SES_DEVICE to cpu or cuda to check only that kind. The status
    is 1 if anything fails.
    """
    from jdet_ses.doctor.devices import CPU, examine, gpu_devices
    from jdet_ses.doctor.survey import survey
    from jdet_ses.runtime.cuda import wanted_device

    def say(text: str) -> None:
        if not as_json:
            click.echo(text)

    wanted = wanted_device()
    found = survey(wanted)
    say("\n".join(f"{name:<10}{state}" for name, state in found.pieces.items()) + "\n")
    for problem in found.problems:
        say(f"FAILED: {problem}")
    examinations = []
    for device in [CPU] * (wanted != "cuda") + gpu_devices(found.gpus):
        examinations.append(examine(device))
        say(_describe(examinations[-1]))
    passed = not found.problems and all(each.passed for each in examinations)
    if as_json:
        devices = [asdict(each) | {"passed": each.passed} for each in examinations]
        report = {"toolchain": found.pieces, "problems": found.problems, "devices": devices}
        click.echo(json.dumps({"passed": passed} | report))
    click.get_current_context().exit(int(not passed))


def _describe(found: "Examination") -> str:
    counts = (f"{len(found.having(status))} {status}" for status in ("passed", "failed", "skipped"))
    lines = [f"{found.device}: {', '.join(counts)}."]
    if found.precision:
        lines[0] += f" Its default precision is {found.precision}."
    if found.error:
        lines.append(f"FAILED: {found.error}")
    failures = found.having("failed")
    for outcome in failures[:_FAILURES_SHOWN]:
        lines += [f"FAILED: {outcome.name}", indent(outcome.problem, "    ")]
    if len(failures) > _FAILURES_SHOWN:
        lines.append(f"--json lists the other {len(failures) - _FAILURES_SHOWN} failures.")
    return "\n".join(lines)
