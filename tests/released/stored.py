"""Where the files of released formats are, and what is asked of the models among them."""

from pathlib import Path

import numpy as np
import pandas as pd

FORMAT_1 = Path(__file__).with_name("format-1")
MODELS = ["mixture", "product", "ktm"]
TIMES = ["2001-03-01", "2010-06-15", "2019-12-31", "2031-01-01"]


def read_corpus(path):
    """The texts and times of a corpus, and the context that a model with metadata takes too."""
    corpus = pd.read_csv(path)
    return (corpus.text, corpus.time), {"metadata": corpus[["author"]]}


def answers(model, corpus):
    """Each question of the released manual, with its answer as plain lists."""
    documents, context = read_corpus(corpus)
    context = context if model.kind == "ktm" else {}
    tables = {
        "topic_words": model.topic_words(at=TIMES, top=3),
        "trends": model.trends(at=TIMES),
        "correlations": model.correlations(at=TIMES[1]),
        "trajectory": model.word_trajectory("ka", topic=1, at=TIMES),
        "nearest": model.nearest_words("ka", top=3),
        "word_correlations": model.word_correlations(["ka", "kb", "ma"]),
        "predict": model.predict_shares(documents[1], **context).head(6),
        "history": model.history_,
    }
    if context:
        tables["effects"] = model.effects()
    arrays = {
        "transform": model.transform(*documents, **context)[:5],
        "predict_words": model.predict_words(*documents, **context)[0],
        "word_distributions": model.word_distributions(TIMES[1])[0],
    }
    found = {"vocabulary": model.vocabulary_}
    found |= {name: array.ravel().tolist() for name, array in arrays.items()}
    found |= {name: [value] for name, value in model.evaluate(*documents, **context).items()}
    for name, table in tables.items():
        for column, values in table.items():
            numeric = np.dtype(values.to_numpy().dtype).kind in "if"
            found[f"{name}.{column}"] = values.tolist() if numeric else list(map(str, values))
    return found
