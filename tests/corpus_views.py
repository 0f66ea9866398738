"""Datasets as plain Python values, for comparing."""

from itertools import pairwise

from mist_dist.corpus.build.prepare import prepare
from mist_dist.corpus.documents import Documents
from mist_dist.settings.data import DataSettings


def spelt(documents, summary):
    words = summary.vocabulary.words.take(documents.words).to_pylist()
    return [words[start:stop] for start, stop in pairwise(documents.offsets)]


def training(dataset):
    return Documents.concat(list(dataset.blocks()))


def contents(documents, summary):
    """Sorted (source row, time, words), so that the order of passages does not matter."""
    times = summary.axis.show(documents.times).tolist()
    return sorted(zip(documents.sources.tolist(), times, spelt(documents, summary), strict=True))


def read(source, **settings):
    dataset = prepare(source, DataSettings(**settings))
    return contents(training(dataset), dataset.summary)
