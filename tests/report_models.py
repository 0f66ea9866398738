"""Small trained models that the tests of plots and pages share."""

from functools import cache

import numpy as np
import pandas as pd
from planted import trending_corpus

from mist_dist import Mist


def dated(years):
    return (np.datetime64("1970-01-01") + ((years - 1970) * 365.25).astype("m8[D]")).astype(object)


@cache
def corpus():
    """Four planted topics. The first word of one is "telegraph" until 2010, then "internet"."""
    documents, years = trending_corpus(800)
    text = [
        [("internet" if year > 2010 else "telegraph") if w == "t3_0" else w for w in document]
        for document, year in zip(documents, years, strict=True)
    ]
    ids = [f"doc{row}" for row in range(len(text))]
    return pd.DataFrame({"id": ids, "time": dated(years), "text": text})


@cache
def timed_model():
    return Mist(4, epochs=6).fit(corpus())
