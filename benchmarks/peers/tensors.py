"""What the PyTorch peers share: inputs, settings, and waiting for the device."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from harness.settings import Settings
from harness.task import Arrays, Task, read_arrays

RGB_MEAN, RGB_DEVIATION = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)


def read_tensors(path: str, device: str) -> dict[str, torch.Tensor]:
    return {name: torch.from_numpy(array).to(device) for name, array in read_arrays(path).items()}


def as_arrays(values: Mapping[str, torch.Tensor]) -> dict[str, np.ndarray]:
    return {name: value.detach().float().cpu().numpy() for name, value in values.items()}


def task(
    work: Callable[[], Any], settings: Settings, outputs: Callable[[Any], Arrays] = as_arrays
) -> Task:
    def run() -> Any:
        result = work()
        if settings.device == "cuda":
            torch.cuda.synchronize()
        return result

    return Task(run, outputs, compiles=settings.compile)


def autocast(settings: Settings) -> torch.autocast:
    return torch.autocast(settings.device, torch.bfloat16, enabled=settings.bf16)


def layout(settings: Settings) -> torch.memory_format:
    return torch.channels_last if settings.channels_last else torch.contiguous_format


def to_nchw(x: torch.Tensor, settings: Settings) -> torch.Tensor:
    return x.permute(0, 3, 1, 2).clone(memory_format=layout(settings))


def to_nhwc(x: torch.Tensor) -> torch.Tensor:
    return x.permute(0, 2, 3, 1)


def standardized(images: torch.Tensor, settings: Settings) -> torch.Tensor:
    """(N, H, W, 3) uint8 -> (N, 3, H, W) float32."""
    mean, deviation = (torch.tensor(v, device=images.device) for v in (RGB_MEAN, RGB_DEVIATION))
    scaled = ((images - mean) / deviation).permute(0, 3, 1, 2)
    return scaled.contiguous(memory_format=layout(settings))


def install(
    model: torch.nn.Module, weights: Mapping[str, torch.Tensor], settings: Settings
) -> None:
    """Fill every float variable from `weights`, whose filters are (O, k, k, C), and place it."""
    variables = {name: v for name, v in model.state_dict().items() if v.is_floating_point()}
    if unpaired := variables.keys() ^ weights.keys():
        raise ValueError(f"only one side has {sorted(unpaired)[:4]}")
    for name, weight in weights.items():
        ordered = weight.permute(0, 3, 1, 2) if weight.ndim == 4 else weight
        variables[name].copy_(ordered.reshape(variables[name].shape))
    model.to(settings.device)
    for parameter in model.parameters():
        if parameter.ndim == 4:
            parameter.data = parameter.data.to(memory_format=layout(settings))
    torch.backends.cudnn.benchmark = True


def sgd_step(model: torch.nn.Module, sgd: Mapping[str, Any]) -> Callable[[torch.Tensor], Any]:
    """A function that takes a loss, clips its gradients, updates, and returns their norm."""
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.SGD(
        parameters, sgd["rate"], sgd["momentum"], weight_decay=sgd["weight_decay"], foreach=True
    )

    def step(loss: torch.Tensor) -> torch.Tensor:
        loss.backward()
        norm = torch.nn.utils.get_total_norm([p.grad for p in parameters if p.grad is not None])
        if sgd["clip"]:
            torch.nn.utils.clip_grads_with_norm_(parameters, sgd["clip"], norm)
        optimizer.step()
        optimizer.zero_grad()
        return norm

    return step
