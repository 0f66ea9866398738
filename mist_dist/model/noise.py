"""Random draws for tensors, from numpy's generators."""

import numpy as np
import torch
from torch import Tensor


def normal(rng: np.random.Generator, like: Tensor) -> Tensor:
    """Standard normal noise that is the same on every device."""
    return torch.from_numpy(rng.standard_normal(like.shape, np.float32)).to(like.device)
