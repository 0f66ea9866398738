"""The sampled documents that show each topic best, over its whole life."""

import numpy as np
import pandas as pd
import pyarrow as pa

from mist_dist.corpus.documents import Documents
from mist_dist.corpus.text.spelling import fold
from mist_dist.report.plots.charts import Charts, clipped
from mist_dist.streams import repeatable
from mist_dist.training.fitted import Fitted

MOST_TOKENS = 1_000_000  # of the model's sample of passages to score, at 20 topics or fewer
FEWEST_PASSAGES = 4000
MOST_QUOTED, QUOTED_AT_ONCE, MOST_ERAS = 2400, 5, 60  # in the page, and for one topic
CANDIDATES = 4  # for each that is quoted


def representative(charts: Charts) -> tuple[list[list[dict[str, object]]], int]:
    """For each topic its purest excerpts, overall and in each era; and how many were scored."""
    fitted, quotable = charts.fitted, _quotable(charts.fitted)
    if quotable is None:
        return [[] for _ in range(charts.topics)], 0
    passages, tokens = Documents.from_table(quotable), MOST_TOKENS * 20 // max(20, charts.topics)
    count = min(len(passages), max(FEWEST_PASSAGES, int(np.searchsorted(passages.offsets, tokens))))
    passages = passages.take(np.arange(count))  # the sample is in random order
    shares = fitted.shown.shares(fitted.predictor.shares(passages)).cpu().numpy()
    room = max(1, MOST_QUOTED // charts.topics)
    overall, eras = (
        min(room, QUOTED_AT_ONCE),
        int(np.clip((room - QUOTED_AT_ONCE) // 2, 1, MOST_ERAS)),
    )
    table = quotable.select(["id", "text"]).slice(0, count).to_pandas().assign(time=passages.times)
    table["era"] = (table["time"].rank(method="min").fillna(0) - 1) * eras // count

    def best(rows: pd.DataFrame, times: int) -> pd.DataFrame:
        rows = rows.sort_values("share", ascending=False, kind="stable")
        in_era = rows.groupby("era").cumcount() < times * min(2, room - overall)
        return rows[in_era | (np.arange(len(rows)) < times * overall)]

    candidates = [best(table.assign(share=column), CANDIDATES) for column in shares.T]
    places = np.unique(np.concatenate([rows.index for rows in candidates]))
    visible = _visible(fitted, passages.take(places), table["text"][places].tolist())
    shares[places] = fitted.shown.shares(fitted.predictor.shares(visible)).cpu().numpy()
    examples = []
    for rows, column in zip(candidates, shares.T, strict=True):
        rows = rows.assign(share=column[rows.index]).sort_values("share", ascending=False)
        rows = best(rows.drop_duplicates("id").drop_duplicates("text"), 1)
        own = {"id": [clipped(name, 80) for name in rows["id"]], "text": rows["text"]}
        own |= {
            "time": charts.captions(rows["time"].to_numpy()),
            "share": rows["share"].astype(float).round(2),
        }
        examples.append(pd.DataFrame(own).to_dict("records"))
    return examples, count


def _visible(fitted: Fitted, passages: Documents, excerpts: list[str]) -> Documents:
    """Only the words that their excerpts show, since an excerpt may be a passage's start."""
    distinct, places = np.unique(passages.words, return_inverse=True)
    spelt = fitted.summary.vocabulary.words.take(distinct).to_pylist()
    words = np.array(list(map(fold, spelt)), object)[places]
    texts = np.repeat(np.array(list(map(fold, excerpts)), object), passages.lengths)
    shown = [word in text for word, text in zip(words, texts, strict=True)]
    return passages.keep_tokens(np.array(shown, bool))


def _quotable(fitted: Fitted) -> pa.Table | None:
    """Sampled passages with their text, in random order. A saved model alone has none."""
    samples = (summary.table("sample") for summary in fitted.summaries())
    tables = [table for table in samples if "text" in table.column_names]
    if not tables:
        return None
    table = pa.concat_tables(tables, promote_options="permissive")
    table = table.filter(table["text"].is_valid())
    return table.take(repeatable().permutation(len(table))) if len(tables) > 1 else table
