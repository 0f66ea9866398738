"""Everything a run needs to go on, in the form that checkpoints store."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor


@dataclass
class State:
    """One worker's view of a run.

    Attributes:
        words: Size of the whole vocabulary.
        table: This worker's rows; local row i is word `i * group.size + group.rank`.
            "rows" is q(H) with the word biases, and any other key is optimiser state.
        dense: Small tensors, the same on every worker.
        meta: Settings, counters and history as JSON values, the same on every worker.
    """

    words: int
    table: dict[str, Tensor]
    dense: dict[str, Tensor]
    meta: dict[str, Any]
