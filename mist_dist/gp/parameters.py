"""Parameters that learn more slowly than the rest."""

import torch
from torch import Tensor, nn

KERNEL_RATE = 0.4  # of lengths and scales: each is a logarithm that moves a whole kernel
STEADY_RATE = 0.3  # of weights that every passage's inference passes through


def slowed(values: Tensor, share: float) -> nn.Parameter:
    """A parameter that takes `share` of the learning rate. Given a parameter, it marks that one."""
    parameter = values if isinstance(values, nn.Parameter) else nn.Parameter(values)
    vars(parameter)["rate_share"] = share
    return parameter


def rate_share(parameter: nn.Parameter) -> float:
    return vars(parameter).get("rate_share", 1.0)


def move_to(module: nn.Module, device: torch.device) -> None:
    """`module.to(device)`, which may make new parameters that would lack their rates."""
    shares = list(map(rate_share, module.parameters()))
    for parameter, share in zip(module.to(device).parameters(), shares, strict=True):
        slowed(parameter, share)
