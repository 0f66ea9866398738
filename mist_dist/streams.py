"""The random streams of a run. Each purpose has its own, so that none disturbs another."""

from enum import IntEnum, unique

import numpy as np


@unique
class Stream(IntEnum):
    """A run resumes from its seed and step alone, so a number never changes its purpose."""

    STORED_SAMPLE = 1  # the passages that a dataset and a model keep
    DRAWN_SAMPLE = 2  # `Dataset.sample`
    START = 3  # the first weights
    MICRO_BATCH = 4  # a micro-batch's drawn words and noise
    BLOCK_ORDER = 5  # of an epoch
    PASSAGE_ORDER = 6  # within a block, in an epoch
    SHARD_CHOICE = 7  # which shard a passage goes to
    SHARD_ORDER = 8  # within a shard
    BIRTHS = 9  # the clusters in which an update looks for new subjects
    VECTOR_SAMPLE = 10  # the passages whose vectors training starts from

    def generator(self, seed: int, *keys: int) -> np.random.Generator:
        """`keys` tell apart the uses of one stream, such as the steps."""
        return np.random.default_rng([seed, self.value, *keys])


def repeatable() -> np.random.Generator:
    """For draws that no seed should change, so that a question always gets the same answer."""
    return np.random.default_rng(0)
