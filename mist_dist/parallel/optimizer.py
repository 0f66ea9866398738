"""An optimiser that touches only the rows a step used."""

import torch
from torch import Tensor

from mist_dist.parallel.table import Row, WordTable

FORGETTING = 0.02  # the weight of the newest squared gradient, once a row has had 50
POWER_FLOOR = 0.1  # of the latent's mean squared gradient
DECAY = -0.25  # the power of a row's step count by which its steps shrink
SPREAD_RATE, BIAS_RATE = 0.5, 0.3  # relative to the latents'


class RowOptimizer:
    """RMSprop with a step count for each row, climbing the ELBO.

    A rare word gets few steps, so a row's first steps are long: they shrink as steps^-1/4.
    """

    def __init__(self, table: WordTable) -> None:
        self.table = table
        rows = table.rows
        self.state = {
            "power": torch.zeros_like(rows, dtype=torch.bfloat16),  # mean squared gradients
            "steps": rows.new_zeros(len(rows), 1),
        }
        self._rates = rows.new_ones(rows.shape[1])
        self._rates[Row.LOG_SD], self._rates[Row.BIAS] = SPREAD_RATE, BIAS_RATE

    def step(self, local: Tensor, gradient: Tensor, rate: float) -> None:
        """Move the distinct `local` rows along `gradient`, which is overwritten."""
        steps = self.state["steps"].index_select(0, local) + 1
        power = self.state["power"].index_select(0, local).float()
        power.lerp_(gradient.square(), steps.reciprocal().clamp_(min=FORGETTING))
        self.state["steps"].index_copy_(0, local, steps)
        self.state["power"].index_copy_(0, local, power.bfloat16())
        # A floor from the row's other entries keeps noise from moving those that data ignores.
        floor = power[:, Row.LATENT].mean(1, keepdim=True).mul_(POWER_FLOOR).add_(1e-20)
        gradient.mul_(power.add_(floor).rsqrt_()).mul_(self._rates).mul_(rate * steps**DECAY)
        self.table.rows.index_add_(0, local, gradient)
