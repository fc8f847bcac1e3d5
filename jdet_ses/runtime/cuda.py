"""Finds a GPU, and lays out a CUDA root that unmodified Jittor 1.3.11 can build against.

The root holds links to the toolkit and to NVIDIA's wheels, a wrapper round nvcc, and the headers
in `shims/cuda` that stand in for what CUDA 13 and cuDNN 9 removed.
"""

import ctypes
import hashlib
import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from jdet_ses.errors import SetupError
from jdet_ses.files import cache_dir
from jdet_ses.runtime.toolchain import SHIMS

LIBRARIES = ("cudart", "cublas", "cudnn", "curand", "cufft", "cusparse")
# Jittor opens these cuDNN 8 names. cuDNN 9's front library loads its own parts.
_CUDNN8_PARTS = ("ops_infer", "ops_train", "cnn_infer", "cnn_train")
_REMEDY = 'Install NVIDIA\'s libraries with pip install ".[cuda]".'

_NVCC_WRAPPER = """#!/bin/sh
# CUB and Thrust in CUDA 13 need C++17; Jittor hard-codes C++14.
for arg do
    shift
    [ "$arg" = -std=c++14 ] && arg=-std=c++17
    set -- "$@" "$arg"
done
exec {nvcc} "$@"
"""


def chosen_root() -> Path | None:
    """The CUDA root to build against, or None to run on the CPU."""
    wanted = os.environ.get("JDET_SES_DEVICE", "auto").lower()
    if wanted not in ("auto", "cpu", "cuda"):
        raise SetupError(f"JDET_SES_DEVICE is {wanted!r}. Set it to auto, cpu or cuda.")
    if wanted == "cpu":
        return None
    if gpu_name() is None:
        if wanted == "cuda":
            raise SetupError("JDET_SES_DEVICE is cuda, but NVIDIA's driver reports no GPU.")
        return None
    return build_root()


@cache
def gpu_name() -> str | None:
    """The first visible GPU according to the driver, or None."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    device, name = ctypes.c_int(), ctypes.create_string_buffer(256)
    if driver.cuInit(0) or driver.cuDeviceGet(ctypes.byref(device), 0):
        return None
    driver.cuDeviceGetName(name, len(name), device)
    return name.value.decode()


def build_root() -> Path:
    """Lay out the root, once, and return its path."""
    nvcc, wheels = _find_nvcc(), _wheel_folders()
    # Jittor's cache does not see edits to <angle-included> headers, but it does see a changed -I
    # path, so the name is a digest of all that went in.
    digest = hashlib.sha256(repr((nvcc, wheels, _NVCC_WRAPPER)).encode())
    for path in sorted((SHIMS / "cuda").rglob("*.*")):
        digest.update(path.read_bytes())
    # No "-" in the name: Jittor treats "-dc" anywhere in a command as a flag.
    root = cache_dir() / "toolchain" / f"cuda_{digest.hexdigest()[:10]}"
    if not root.exists():
        root.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=root.parent) as scratch:
            staging = Path(scratch, "root")
            _populate(staging, nvcc, wheels)
            try:
                staging.rename(root)
            except OSError:
                if not root.exists():  # otherwise another process won the race
                    raise
    return root


def _find_nvcc() -> Path:
    homes = [os.environ.get(name) for name in ("CUDA_HOME", "CUDA_PATH")]
    candidates = [f"{home}/bin/nvcc" for home in homes if home]
    in_wheels = [f"{folder}/bin/nvcc" for folder in _wheel_folders()]
    for path in [*candidates, shutil.which("nvcc"), "/usr/local/cuda/bin/nvcc", *in_wheels]:
        if path and os.access(path, os.X_OK):
            # The nvcc on PATH may be a forwarding script: ask it where it lives.
            command = [path, "--dryrun", "-E", "-x", "cu", os.devnull]
            plan = subprocess.run(command, capture_output=True, text=True, check=False).stderr
            if here := re.search(r"_HERE_=(.*)", plan):
                return Path(here[1].strip(), "nvcc").resolve()
    raise SetupError("nvcc was not found. Install the CUDA 13 toolkit, or set CUDA_HOME.")


def _wheel_folders() -> list[Path]:
    """Folders of NVIDIA's CUDA 13 wheels, each with include/ and lib/."""
    spec = importlib.util.find_spec("nvidia")
    bases = (spec and spec.submodule_search_locations) or []
    folders = [Path(base, name) for base in bases for name in ("cu13", "cudnn")]
    return [folder for folder in folders if folder.is_dir()]


def _link_all(sources: list[Path], target: Path, pattern: str = "*") -> None:
    """Link the entries of `sources` into `target`; the first of a name wins."""
    for source in sources:
        for entry in sorted(source.glob(pattern)):
            if not os.path.lexists(target / entry.name):
                (target / entry.name).symlink_to(entry)


def _populate(root: Path, nvcc: Path, wheels: list[Path]) -> None:
    toolkit = nvcc.parent.parent
    include, lib = root / "include", root / "lib64"
    shutil.copytree(SHIMS / "cuda", include)
    lib.mkdir()
    (root / "bin").mkdir()

    # A script, not a link: Jittor resolves links to find the toolkit.
    (root / "bin/nvcc").write_text(_NVCC_WRAPPER.format(nvcc=shlex.quote(str(nvcc))))
    (root / "bin/nvcc").chmod(0o755)

    # Wheels win for libraries (one copy shared with PyTorch, if that is loaded); the toolkit wins
    # for headers (they must match nvcc).
    header_folders = [toolkit / "include", *(wheel / "include" for wheel in wheels)]
    _link_all(header_folders, include)
    for name in ("cuda_runtime.h", "cudnn.h"):  # the shims that wrap a real header
        real = next((folder / name for folder in header_folders if (folder / name).exists()), None)
        if real is None:
            raise SetupError(f"{name} is neither in {toolkit} nor in a wheel. {_REMEDY}")
        (include / f"real_{name}").symlink_to(real)
    library_folders = [*(wheel / "lib" for wheel in wheels), toolkit / "lib64", toolkit / "lib"]
    _link_all(library_folders, lib, "*.so.*")

    # Wheels ship libfoo.so.N only; the linker and Jittor want libfoo.so.
    for path in sorted(lib.iterdir()):
        match = re.fullmatch(r"(.*\.so)\.\d+", path.name)
        if match and not os.path.lexists(lib / match[1]):
            (lib / match[1]).symlink_to(path.name)
    if missing := [name for name in LIBRARIES if not (lib / f"lib{name}.so").exists()]:
        raise SetupError(f"These CUDA libraries were not found: {', '.join(missing)}. {_REMEDY}")
    for part in _CUDNN8_PARTS:
        if not os.path.lexists(lib / f"libcudnn_{part}.so"):
            (lib / f"libcudnn_{part}.so").symlink_to("libcudnn.so")
