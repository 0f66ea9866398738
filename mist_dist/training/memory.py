"""How much memory a worker needs."""

from mist_dist.corpus.summary import CorpusSummary
from mist_dist.model.plan import make_plan
from mist_dist.model.settings import ModelSettings, TrainSettings

LIBRARIES = 500 * 2**20  # torch, Arrow and the sample that the start is computed from
SHARED_PER_WORD = 64  # every worker holds the words, their counts and their sampling chances


def estimate_memory(
    summary: CorpusSummary, model: ModelSettings, train: TrainSettings, workers: int
) -> int:
    """Bytes on each worker."""
    plan, words = make_plan(summary, model, train, workers), len(summary.vocabulary)
    width, topics = plan.latent_size + 2, model.topics
    table = -(-words // workers) * (6 * width + 4)  # float32 rows, bfloat16 powers, a step count

    touched = min(words, plan.batch_tokens + plan.drawn_words)
    passages = plan.batch_tokens * summary.passages // summary.tokens + 1
    columns = passages if model.likelihood == "product" else len(plan.timeline.grid) * topics
    lanes = -(-plan.micro_batches // workers)
    step = 4 * (touched * (2 * columns + 8 * width * lanes) + 6 * plan.batch_tokens * topics)
    dense = 4 * 12 * topics * (len(plan.timeline.topic_knots) + width) * (width + topics)
    return LIBRARIES + SHARED_PER_WORD * words + table + step + dense
