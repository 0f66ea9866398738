"""The documents that show each topic best."""

import numpy as np
import pyarrow as pa

from mist_dist.corpus.documents import Documents
from mist_dist.report.plots.charts import Charts, clipped
from mist_dist.streams import repeatable
from mist_dist.training.fitted import Fitted

MOST_TOKENS = 1_000_000  # of the model's sample of passages to score, at 20 topics or fewer
FEWEST_PASSAGES = 4000


def representative(charts: Charts) -> tuple[list[list[dict[str, object]]], int]:
    """For each topic the purest passages of distinct documents, and how many were scored."""
    quotable = _quotable(charts.fitted)
    if quotable is None:
        return [[] for _ in range(charts.topics)], 0
    passages, sources = Documents.from_table(quotable), quotable.select(["id", "text"])
    tokens = MOST_TOKENS * 20 // max(20, charts.topics)
    count = min(len(passages), max(FEWEST_PASSAGES, int(np.searchsorted(passages.offsets, tokens))))
    passages = passages.take(np.arange(count))  # the sample is in random order
    shares = charts.fitted.predictor.shares(passages).cpu().numpy()
    table = sources.slice(0, count).to_pandas().assign(time=passages.times)
    each, examples = int(np.clip(1000 // charts.topics, 1, 5)), []
    for column in shares.T:
        best = np.argsort(-column, kind="stable")[:200]
        rows = table.iloc[best].assign(share=column[best])
        rows = rows.drop_duplicates("id").drop_duplicates("text")[:each]
        examples.append(
            [
                {"id": clipped(name, 80), "time": time, "share": f"{share:.0%}", "text": text}
                for name, time, share, text in zip(
                    rows["id"],
                    charts.captions(rows["time"].to_numpy()),
                    rows["share"],
                    rows["text"],
                    strict=True,
                )
            ]
        )
    return examples, count


def _quotable(fitted: Fitted) -> pa.Table | None:
    """Sampled passages with their text, in random order. A saved model alone has none."""
    samples = (summary.table("sample") for summary in fitted.summaries())
    tables = [table for table in samples if "text" in table.column_names]
    if not tables:
        return None
    table = pa.concat_tables(tables, promote_options="permissive")
    table = table.filter(table["text"].is_valid())
    return table.take(repeatable().permutation(len(table))) if len(tables) > 1 else table
