"""A CUDA root with the real nvcc and headers, and libraries that do nothing."""

import hashlib
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from jdet_ses.runtime import cuda
from jdet_ses.runtime.cuda_toolkit import LIBRARIES

STUBS = Path(__file__).with_name("stubs.cc")


def stub_root():
    _, real = cuda.working_toolkit()
    root = real.with_name(f"{real.name}_stubs_{hashlib.sha256(STUBS.read_bytes()).hexdigest()[:8]}")
    if not root.exists():
        with tempfile.TemporaryDirectory(dir=root.parent) as scratch:
            staging = shutil.copytree(real, Path(scratch, "root"), symlinks=True)
            for name in LIBRARIES:
                replace_with_stub(staging, name)
            staging.rename(root)
    return root


def replace_with_stub(root, name):
    """Swap a library for one with the same exports."""
    library = root / "lib64" / (root / f"lib64/lib{name}.so").readlink().name
    listing = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
    symbols = sorted(set(re.findall(r" T (\w+)", listing)) - {"_init", "_fini"})
    source, exports = root / f"stub_{name}.c", root / f"stub_{name}.map"
    body = "() { dryrun_trace(__func__); return 0; }\n"
    functions = "".join(f"__attribute__((weak)) int {symbol}{body}" for symbol in symbols)
    source.write_text(f"void dryrun_trace(const char*);\n{functions}")
    exports.write_text(f"{library.name} {{ global: {'; '.join(symbols)}; local: *; }};")
    library.unlink()  # a link to the real library: never write through it
    flags = ["-w", "-shared", "-fPIC", f"-DSTUB_{name}", f"-I{root / 'include'}"]
    linking = [f"-Wl,-soname,{library.name}", f"-Wl,--version-script={exports}"]
    subprocess.check_call(["g++", *flags, STUBS, "-x", "c", source, "-o", library, *linking])
