"""The learning rate over a run, and when the run ends."""

import math
from dataclasses import dataclass, field

WARM_UP_STEPS = 3  # the optimisers' first estimates of a gradient's size are poor
MOST_UNCHECKED_STEPS = 500
CHECK_SPACING = 8  # a check follows after this fraction, 1 / 8, of the steps so far
FEWEST_CHECKED_STEPS = 30  # between two checks
FEWEST_STEPS = 150  # of a run that has time to converge
EARLIEST_FALL = 75, 200  # the rate may fall by itself after two epochs, or within these steps
MOST_EPOCHS = 1.5  # at the peak rate; with more, perplexity gains a little and coherence falls
PLATEAU = 0.015  # a gain in perplexity below this, for twice the steps, is no longer worth it


@dataclass
class Schedule:
    """A constant rate, then a linear fall to zero at the last step.

    Given a number of epochs, the fall takes the last two thirds of them. Otherwise it begins once
    every passage has been read and held-out perplexity has levelled off, and doubles the run.
    """

    steps_per_epoch: int
    fall_from: int | None = None
    end: int | None = None
    next_check: int = FEWEST_CHECKED_STEPS
    checks: list[list[float]] = field(default_factory=list)  # step and perplexity
    stride: int = 1  # a step counts as this many, since it has that many more micro-batches

    @classmethod
    def of(cls, steps_per_epoch: int, epochs: float | None, stride: int = 1) -> Schedule:
        if epochs is None:
            return cls(steps_per_epoch, next_check=FEWEST_CHECKED_STEPS // stride, stride=stride)
        end = max(1, round(epochs * steps_per_epoch))
        return cls(steps_per_epoch, end // 3, end, FEWEST_CHECKED_STEPS * 2, stride=stride)

    def rate(self, step: int) -> float:
        """The share of the peak rate for the step that follows `step` others."""
        rising = (step + 1) / WARM_UP_STEPS
        if self.end is None or self.fall_from is None:
            return min(rising, 1)
        return min(rising, 1, (self.end - step) / (self.end - self.fall_from))

    def settled(self, step: int) -> float:
        """How far the rate has fallen, from 0 to 1; less in a run too short to converge."""
        if self.end is None or self.fall_from is None:
            return 0
        fallen = max(0, step - self.fall_from) / (self.end - self.fall_from)
        return fallen * min(1, self.stride * self.end / FEWEST_STEPS) ** 2

    def expected_end(self, step: int) -> int:
        return self.end or 2 * max(self.next_check, step, self._earliest_fall)

    def check_due(self, step: int) -> bool:
        return step >= self.next_check or step == self.end

    def record(self, step: int, perplexity: float) -> None:
        """Checks grow further apart, so that they stay a small part of the run."""
        self.next_check = step + min(
            max(FEWEST_CHECKED_STEPS // self.stride, step // CHECK_SPACING), MOST_UNCHECKED_STEPS
        )
        if self.end is not None:
            return
        self.checks.append([step, perplexity])
        earlier = min((value for at, value in self.checks if 2 * at <= step), default=math.inf)
        latest = min(value for _, value in self.checks[-2:])
        improving = latest < earlier * (1 - PLATEAU) and step < MOST_EPOCHS * self.steps_per_epoch
        if step >= self._earliest_fall and not improving:
            self.fall_from, self.end = step, 2 * step

    @property
    def _earliest_fall(self) -> int:
        least, most = (steps // self.stride for steps in EARLIEST_FALL)
        return max(least, min(2 * self.steps_per_epoch, most), self.steps_per_epoch)
