"""How fast training goes, and how long it has left."""

import logging
import time

from mist_dist import progress
from mist_dist.progress import HEARTBEAT_SECONDS, duration
from mist_dist.training.trainer import Trainer

log = logging.getLogger("mist_dist")


class Pace:
    """Rates since this process began training, and the latest metrics."""

    def __init__(self, trainer: Trainer) -> None:
        self._trainer = trainer
        self._started = self._reported = time.monotonic()
        self._start = (trainer.step, trainer.passages_read, trainer.tokens_read)
        self._perplexity: float | None = None

    def with_rates(self, metrics: dict[str, float]) -> dict[str, float]:
        self._perplexity = metrics.get("perplexity", self._perplexity)
        _, documents, tokens = self._rates()
        rates = {"documents_per_second": documents, "tokens_per_second": tokens}
        return metrics | rates | {"epoch": self._trainer.epoch}

    def report(self) -> None:
        if time.monotonic() - self._reported < progress.REPORT_SECONDS:
            return
        self._reported = time.monotonic()
        trainer = self._trainer
        steps, documents, _ = self._rates()
        left = max(trainer.expected_steps - trainer.step, 0) / steps
        fit = f", perplexity {self._perplexity:,.1f}" if self._perplexity else ""
        log.info(
            f"Step {trainer.step:,} (epoch {trainer.epoch:.2f}): {documents:,.0f} documents/s, "
            f"about {duration(left)} left{fit}"
        )

    def report_end(self) -> None:
        steps, seconds = self._trainer.step - self._start[0], time.monotonic() - self._started
        log.info(f"Took {steps:,} steps in {duration(seconds)}: {self._rates()[2]:,.0f} tokens/s")

    def report_silence(self) -> None:
        silence = time.monotonic() - self._reported
        if silence >= HEARTBEAT_SECONDS:
            log.info(f"Still on step {self._trainer.step + 1:,} ({duration(silence)} so far)")

    def _rates(self) -> list[float]:
        trainer, seconds = self._trainer, time.monotonic() - self._started
        counts = (trainer.step, trainer.passages_read, trainer.tokens_read)
        return [(now - then) / seconds for now, then in zip(counts, self._start, strict=True)]
