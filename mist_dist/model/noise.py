"""Random draws for tensors, from numpy's generators."""

import numpy as np
from torch import Tensor

from mist_dist.devices import upload


def normal(rng: np.random.Generator, like: Tensor) -> Tensor:
    """Standard normal noise that is the same on every device."""
    return upload(rng.standard_normal(like.shape, np.float32), like.device)
