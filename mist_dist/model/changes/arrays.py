"""Results that are a few named arrays, and are stored beside the network's tensors."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Arrays:
    """A dataclass of numpy arrays. Field `x` of class `Name` is stored as `name.x`."""

    def tensors(self) -> dict[str, Tensor]:
        return {
            key: torch.from_numpy(np.array(getattr(self, name)))
            for name, key in self._stored_names().items()
        }

    @classmethod
    def stored_in(cls, dense: dict[str, Tensor]) -> Self | None:
        keys = cls._stored_names()
        if not set(keys.values()) <= set(dense):
            return None
        return cls(**{name: dense[key].cpu().numpy() for name, key in keys.items()})

    @classmethod
    def _stored_names(cls) -> dict[str, str]:
        return {each.name: f"{cls.__name__.lower()}.{each.name}" for each in fields(cls)}
