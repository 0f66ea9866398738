"""From the user's keywords to word ids."""

from mist_dist.corpus.summary import CorpusSummary
from mist_dist.errors import InputError, quoted

HINT = "A stop word needs data.keep_words, a rare word data.min_df, and a phrase data.phrases."


def keyword_ids(summary: CorpusSummary, keywords: dict[str, list[str]]) -> list[list[int]]:
    """Of each topic's keywords that the corpus has. A topic with none is an error."""
    found = [sorted({*summary.find_words(words).tolist()} - {-1}) for words in keywords.values()]
    if empty := {
        name: keywords[name] for name, ids in zip(keywords, found, strict=True) if not ids
    }:
        raise InputError(f"the corpus has none of the model.keywords {_listed(empty)}. {HINT}")
    return found


def unknown_keywords(summary: CorpusSummary, keywords: dict[str, list[str]]) -> str | None:
    """A message that names those which the corpus lacks, if any."""
    unknown = {
        name: [word for word, at in zip(words, summary.find_words(words), strict=True) if at < 0]
        for name, words in keywords.items()
    }
    listed = _listed({name: words for name, words in unknown.items() if words})
    return f"Left out model.keywords that the corpus lacks: {listed}. {HINT}" if listed else None


def _listed(keywords: dict[str, list[str]]) -> str:
    return "; ".join(
        f"{', '.join(map(quoted, words))} of {quoted(name)}" for name, words in keywords.items()
    )
