"""Small messages between workers, as JSON, since torch's object collectives use pickle."""

import json
from collections.abc import Callable
from typing import Any

import torch

from mist_dist.parallel.group import Group


def gather_json(group: Group, value: Any) -> list[Any]:
    """Every worker's `value`, by rank."""
    encoded = bytearray(json.dumps(value).encode())
    longest = int(group.gather(torch.tensor([len(encoded)], device=group.device)).max())
    padded = torch.frombuffer(encoded.ljust(longest), dtype=torch.uint8).to(group.device)
    return [json.loads(text.numpy().tobytes()) for text in group.gather(padded).cpu()]


def gather_results(group: Group, work: Callable[[], Any]) -> list[Any]:
    """Every worker's result of `work`. A storage fault on one is raised on all."""
    try:
        outcome = {"result": work()}
    except Exception as error:  # object stores raise their own kinds
        outcome = {"error": str(error) or repr(error)}
    outcomes = gather_json(group, outcome)
    for outcome in outcomes:
        if "error" in outcome:
            raise OSError(outcome["error"])
    return [outcome["result"] for outcome in outcomes]


def on_first_worker(group: Group, work: Callable[[], Any]) -> Any:
    """Do `work` on rank 0, and share its result or its fault."""
    return gather_results(group, work if group.rank == 0 else lambda: None)[0]
