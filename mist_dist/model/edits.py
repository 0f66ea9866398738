"""The names, merges and drops that a user has asked for. The weights stay as they were trained.

A topic has an id, which never changes, and a place among the topics that are shown.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
from torch import Tensor

from mist_dist.errors import InputError, require

LONGEST_NAME = 200


@dataclass(frozen=True)
class Edits:
    names: dict[int, str] = field(default_factory=dict)
    homes: dict[int, int] = field(default_factory=dict)  # the id each was merged into; -1 drops it

    def to_json(self) -> dict[str, Any]:
        return {"names": list(self.names.items()), "homes": list(self.homes.items())}

    @staticmethod
    def from_json(stored: dict[str, Any] | None) -> Edits:
        return Edits(**{name: dict(pairs) for name, pairs in (stored or {}).items()})


class Shown:
    """The topics that remain of the `trained` ones."""

    def __init__(self, edits: Edits, trained: int) -> None:
        self.edits = edits
        self.homes = np.array([edits.homes.get(topic, topic) for topic in range(trained)])
        self.ids = np.unique(self.homes[self.homes >= 0])
        self.members = self.homes[:, None] == self.ids  # (trained, shown)

    def name(self, topic: int) -> str:
        return self.edits.names.get(topic, f"Topic {topic}")

    def place(self, topic: Any) -> int:
        """Of a topic given by its id or its name."""
        topic = next((key for key, name in self.edits.names.items() if name == topic), topic)
        topic = int(topic) if isinstance(topic, str) and topic.isdecimal() else topic
        known = isinstance(topic, Integral) and 0 <= int(topic) < len(self.homes)
        require(known, "topic", f"from 0 to {len(self.homes) - 1}", topic)
        if (home := self.homes[topic]) != topic:
            fate = "dropped" if home < 0 else f"merged into topic {home}"
            raise InputError(f"topic {topic} has been {fate}")
        return int(np.searchsorted(self.ids, topic))

    def totals[Values: (np.ndarray, Tensor)](self, values: Values) -> Values:
        """(..., shown) sums of (..., trained) values."""
        if not self.edits.homes:
            return values
        if isinstance(values, Tensor):
            return values @ values.new_tensor(self.members)
        return values @ self.members.astype(values.dtype)

    def shares[Values: (np.ndarray, Tensor)](self, shares: Values) -> Values:
        """`totals` of shares. What a dropped topic had goes to the others in proportion."""
        totals = self.totals(shares)
        return totals if self.members.any(1).all() else totals / (totals.sum(-1)[..., None] + 1e-30)

    def edited(
        self, name: Mapping[Any, str], merge: Sequence[Sequence[Any]], drop: Sequence[Any]
    ) -> Edits:
        """These edits, and then some more."""
        shown = self
        for topics, dropping in [*((each, False) for each in merge), (drop, True)]:
            ids = [int(shown.ids[shown.place(topic)]) for topic in topics]
            require(dropping or len(set(ids)) > 1, "a merge", "two or more topics", topics)
            gone, home = (ids, -1) if dropping else (ids, ids[0])
            homes = np.where(np.isin(shown.homes, gone), home, shown.homes).tolist()
            moved = {topic: to for topic, to in enumerate(homes) if topic != to}
            shown = Shown(Edits(self.edits.names, moved), len(homes))
        if len(shown.ids) < 2:
            raise InputError("at least two topics must remain")
        names = {key: text for key, text in self.edits.names.items() if key in shown.ids}
        for topic, text in name.items():
            fits = isinstance(text, str) and 0 < len(text.strip()) <= LONGEST_NAME
            require(fits, "a topic's name", f"1 to {LONGEST_NAME} characters", text)
            names[int(shown.ids[shown.place(topic)])] = text.strip()
        return Edits(names, shown.edits.homes)
