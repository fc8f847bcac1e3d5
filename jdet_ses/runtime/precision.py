"""Chooses the dtype of activations. Weights, statistics, geometry and losses stay float32."""

from pathlib import Path

from jdet_ses.errors import ConfigError
from jdet_ses.runtime import jt

# oneDNN has bfloat16 convolutions from AVX-512 on, but only with the second flag are they fast.
_CPU_RUNS_BF16, _CPU_HAS_BF16 = "avx512bw", "avx512_bf16"


def activation_dtype(precision: str) -> str:
    """The dtype for a `train.precision` of auto, fp32 or bf16, on the current device."""
    if jt.flags.use_cuda:
        possible = fast = min(jt.flags.cuda_archs) >= 80
    else:
        features = Path("/proc/cpuinfo").read_text().split()
        possible, fast = _CPU_RUNS_BF16 in features, _CPU_HAS_BF16 in features
    if precision == "bf16" and not possible:
        raise ConfigError(
            "train.precision is bf16, which needs AVX-512 on a CPU or compute capability 8.0 on a "
            "GPU. Use auto or fp32."
        )
    return "bfloat16" if precision == "bf16" or (precision == "auto" and fast) else "float32"
