"""What differs between a CPU and a GPU."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mist_dist.threads import side_by_side

CACHED_CELLS = 1_600_000  # that a CPU works on at once, so that they stay in its cache


def rows_at_once(columns: int, device: torch.device) -> int:
    """Of a matrix that is passed over several times. A GPU is fastest with all of them."""
    return 2**40 if device.type == "cuda" else max(1, CACHED_CELLS // columns)


def fastest_precision(setting: str, device: torch.device) -> torch.dtype:
    """`auto` is bfloat16 only where there are instructions for it; emulated, it is far slower."""
    if device.type == "cuda":
        torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    usual = torch.bfloat16 if native else torch.float32
    return usual if setting == "auto" else getattr(torch, setting)


def upload(values: np.ndarray, device: torch.device) -> Tensor:
    """Without waiting for the device to finish its work."""
    return torch.as_tensor(values).to(device, non_blocking=True)


def upload_index(values: np.ndarray, device: torch.device) -> Tensor:
    """int64 on the device, from half the bytes."""
    return upload(values.astype(np.int32) if device.type == "cuda" else values, device).long()


def add_rows_(into: Tensor, index: Tensor, rows: Tensor) -> Tensor:
    """`index_add_`, which on CUDA sums in any order and so would break the promise about seeds."""
    return (
        into.index_put_((index,), rows, True) if into.is_cuda else into.index_add_(0, index, rows)
    )


def take_rows(values: Tensor, index: Tensor) -> Tensor:
    """`index_select`, with a gradient that is summed as `add_rows_` does."""
    return values[index] if values.is_cuda else values.index_select(0, index)


def on_device(device: torch.device) -> Callable[..., Iterator[Any]]:
    """How to map work on tensors: by threads on a CPU, and in turn on a GPU."""
    return side_by_side if device.type == "cpu" else map
