"""Builds and starts Jittor's Open MPI and NCCL modules, once Jittor itself is imported."""

import ctypes
import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

from jdet_ses.errors import SetupError
from jdet_ses.files import replacing
from jdet_ses.runtime import jt
from jdet_ses.runtime.placement import placement
from jdet_ses.runtime.startup import end_compile_workers

# For each file of Jittor's that is mended: a pattern, and what replaces it.
_MENDS = {
    # This numbers a machine's ranks, writing past the end of an array. Each of ours sees one GPU,
    # so the defaults are right: local rank 0 of 1.
    "mpi_wrapper.cc": (r'//calculating localRank.*?(?=LOGv << "MPI init finished)', ""),
    # This starts NCCL as the module loads, where an error aborts, and where NCCL's threads cannot
    # take the loader's lock.
    "nccl_wrapper.cc": (
        r"static nccl_initer nccl_init;",
        """extern "C" const char* jdet_ses_start_nccl() {
            static std::string problem;
            try { static nccl_initer once; } catch (const std::exception& e) { problem = e.what(); }
            return problem.c_str();
        }""",
    ),
}


@cache
def start_mpi() -> Any:
    """Jittor's `mpi` module. Under a launcher, this waits for all the ranks."""
    extern, ranks = jt.compile_extern, placement().ranks
    if extern.mpi is None:  # unless the program imported Jittor first
        if shutil.which("mpicc") is None:
            raise SetupError(
                "Several devices need Open MPI, and mpicc was not found. Install it (on Debian: "
                "apt install libopenmpi-dev openmpi-bin), or load your cluster's module."
            )
        with _building(use_mpi="1"):
            extern.setup_mpi()
    if extern.mpi.world_size() != ranks:
        raise SetupError(
            f"The launcher started {ranks} ranks, but MPI joined {extern.mpi.world_size()}. Use "
            "the mpirun that belongs to the mpicc on the path, or srun --mpi=pmix."
        )
    return extern.mpi


@cache
def start_nccl() -> None:
    """From now on, MPI's ops on a GPU go through NCCL."""
    start_mpi()
    if jt.compile_extern.nccl is not None:
        return
    root = Path(jt.flags.nvcc_path).parents[1]
    include, libraries = root / "include", root / "lib64"
    if not (include / "nccl.h").exists() or not (libraries / "libnccl.so").exists():
        raise SetupError(
            "Several GPUs need NCCL, which was not found. From the clone, run "
            "pip install '.[cuda]', or '.[cuda12]' for CUDA 12."
        )
    with (
        _building(use_nccl="1", nccl_include_path=str(include), nccl_lib_path=str(libraries)),
        patch.object(jt.compile_extern, "inside_mpi", lambda: True),  # or it is not even built
    ):
        jt.compile_extern.setup_nccl()
    start = ctypes.CDLL(None).jdet_ses_start_nccl
    start.restype = ctypes.c_char_p
    if problem := start().decode(errors="replace"):
        raise SetupError(f"NCCL did not start: {problem}. NCCL_DEBUG=WARN makes it say why.")


@contextmanager
def _building(**variables: str) -> Iterator[None]:
    if placement().ranks > 1:  # which is how Jittor knows of a launcher; Slurm does not set it
        variables["OMPI_COMM_WORLD_SIZE"] = str(placement().ranks)
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        with (
            jt.lock.lock_scope(),
            redirect_stdout(sys.stderr),
            patch.object(jt.compile_extern, "jittor_path", str(_mended_sources())),
        ):
            yield
    finally:
        end_compile_workers()
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


def _mended_sources() -> Path:
    """A folder that stands in for Jittor's own, with copies of its MPI and NCCL modules."""
    source, root = Path(jt.compile_extern.jittor_path), Path(jt.flags.cache_path, "mended")
    for path in [*source.glob("extern/mpi/*/*"), *source.glob("extern/cuda/nccl/*/*")]:
        text, copy = path.read_text(encoding="utf-8"), root / path.relative_to(source)
        if path.name in _MENDS:
            text, count = re.subn(*_MENDS[path.name], text, flags=re.DOTALL)
            assert count == 1, f"{path} is not that of the pinned Jittor"
        if not copy.exists() or copy.read_text(encoding="utf-8") != text:
            with replacing(copy) as scratch:
                scratch.write_text(text, encoding="utf-8")
    return root
