"""What NVIDIA's driver says about this machine's GPUs."""

import ctypes
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from jdet_ses.errors import SetupError

DRIVER = "libcuda.so.1"
KERNEL_MODULE = Path("/proc/driver/nvidia")
PCI_DEVICES = Path("/sys/bus/pci/devices")

_STUB_LIBRARY, _NO_DEVICE = 34, 100  # results of cuInit
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # device attributes


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: int  # 90 for compute capability 9.0
    memory: int  # bytes
    driver: tuple[int, int]  # the newest CUDA that its driver runs


@cache
def visible_gpus() -> tuple[Gpu, ...]:
    """In CUDA's order. A card that the driver cannot reach is an error, unless it is hidden."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return ()
    try:
        driver = ctypes.CDLL(DRIVER)
    except OSError:
        driver = None
    status = driver.cuInit(0) if driver else _STUB_LIBRARY
    if driver is None or status in (_STUB_LIBRARY, _NO_DEVICE):
        # A working driver also reports no device when a scheduler gives this job none.
        if not (status == _NO_DEVICE and KERNEL_MODULE.exists()) and _has_card():
            raise SetupError(
                f"This machine has an NVIDIA GPU, but its driver ({DRIVER} and the kernel module) "
                "is missing. Install the driver; start a container with --gpus all."
            )
        return ()
    _require_success(driver, status)
    count, version = ctypes.c_int(), ctypes.c_int()
    _require_success(driver, driver.cuDeviceGetCount(ctypes.byref(count)))
    _require_success(driver, driver.cuDriverGetVersion(ctypes.byref(version)))
    cuda = version.value // 1000, version.value % 1000 // 10
    return tuple(_describe(driver, index, cuda) for index in range(count.value))


def _describe(driver: ctypes.CDLL, index: int, cuda: tuple[int, int]) -> Gpu:
    device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    name, memory = ctypes.create_string_buffer(256), ctypes.c_size_t()
    for status in (
        driver.cuDeviceGet(ctypes.byref(device), index),
        driver.cuDeviceGetName(name, len(name), device),
        driver.cuDeviceGetAttribute(ctypes.byref(major), _CAPABILITY_MAJOR, device),
        driver.cuDeviceGetAttribute(ctypes.byref(minor), _CAPABILITY_MINOR, device),
        driver.cuDeviceTotalMem_v2(ctypes.byref(memory), device),
    ):
        _require_success(driver, status)
    return Gpu(name.value.decode(), 10 * major.value + minor.value, memory.value, cuda)


def _require_success(driver: ctypes.CDLL, status: int) -> None:
    if status:
        text = ctypes.c_char_p()
        driver.cuGetErrorString(status, ctypes.byref(text))
        raise SetupError(
            f"NVIDIA's driver fails with error {status} ({(text.value or b'unknown').decode()}). "
            "See whether nvidia-smi works; after a driver update, restart the machine."
        )


def _has_card() -> bool:
    """Whether the PCI bus holds a display or 3D controller of NVIDIA's."""
    return any(
        vendor.read_text().strip() == "0x10de"
        and vendor.with_name("class").read_text().startswith("0x03")
        for vendor in PCI_DEVICES.glob("*/vendor")
    )
