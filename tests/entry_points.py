"""The kernels that Python launches, read from the sources."""

import re
from pathlib import Path

import jdet_ses
from jdet_ses.runtime.toolchain import KERNELS


def entry_points():
    """The functions that take tensors, and that no other kernel code calls or that `ops` names."""
    text = "\n".join(path.read_text() for path in KERNELS.glob("*.h"))
    ops = "\n".join(path.read_text() for path in Path(jdet_ses.__file__).parent.glob("ops/*.py"))
    names = set(re.findall(r"^(?:inline )?void (\w+)\(\s*Tensor<", text, re.MULTILINE))
    found = {n for n in names if len(re.findall(rf"\b{n}[(<]", text)) == 1 or f'"{n}"' in ops}
    assert {"add", "nms", "ses_attend_backward", "conv_backward_weight"} <= found
    return found
