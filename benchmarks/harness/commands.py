"""The job that times a command as a whole process, for either side."""

import os
import subprocess
import sys

from harness.task import Task


def python(arguments: list[str], environment: dict[str, str] | None = None) -> Task:
    def run() -> str:
        done = subprocess.run(
            [sys.executable, *arguments],
            capture_output=True,
            text=True,
            env=os.environ | (environment or {}),
        )
        if done.returncode:
            print(done.stderr, file=sys.stderr)
            last_line = done.stderr.strip().rpartition("\n")[2]
            raise RuntimeError(f"exit code {done.returncode}: {last_line}")
        return done.stdout

    return Task(run, lambda printed: {"printed": printed}, spawns=True)
