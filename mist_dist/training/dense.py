"""Adam on the dense parameters, held in one flat tensor."""

import torch
from torch import nn

from mist_dist.gp.parameters import rate_share

MOMENTUM, MEMORY = 0.7, 0.98  # Adam's β₁ and β₂: short, since a run may be a hundred steps


class DenseOptimizer:
    """Parameters become views of one flat tensor, and `gradient` has the same order.

    A step is then a handful of operations however many parameters there are, one all-reduce
    carries every gradient, and the state is three tensors for a checkpoint.
    """

    def __init__(self, network: nn.Module) -> None:
        named = dict(network.named_parameters())
        self.values = nn.utils.parameters_to_vector(named.values()).detach()
        self.gradient, self.rates = torch.zeros_like(self.values), torch.zeros_like(self.values)
        sizes = [parameter.numel() for parameter in named.values()]
        parts = (flat.split(sizes) for flat in (self.values, self.rates, self.gradient))
        self.rates_of, self.gradient_of = {}, {}
        for (name, parameter), value, rate, gradient in zip(named.items(), *parts, strict=True):
            parameter.data = value.view_as(parameter)
            rate.fill_(rate_share(parameter))
            self.rates_of[name] = rate.view_as(parameter)
            self.gradient_of[name] = gradient.view_as(parameter)
        self.state = {
            "moment": torch.zeros_like(self.values),
            "power": torch.zeros_like(self.values),
            "steps": torch.zeros(()),
        }

    def step(self, rate: float) -> None:
        """Climb the gradient."""
        steps = self.state["steps"].add_(1).item()
        moment = self.state["moment"].lerp_(self.gradient, 1 - MOMENTUM)
        power = self.state["power"].lerp_(self.gradient.square(), 1 - MEMORY)
        scale = rate * (1 - MEMORY**steps) ** 0.5 / (1 - MOMENTUM**steps)
        self.values.addcmul_(moment * self.rates, (power + 1e-20).rsqrt_(), value=scale)
