"""What differs between a CPU and a GPU."""

import torch


def fastest_precision(setting: str, device: torch.device) -> torch.dtype:
    """`auto` is bfloat16 only where there are instructions for it; emulated, it is far slower."""
    if setting != "auto":
        return getattr(torch, setting)
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32
