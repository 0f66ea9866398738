"""The text with which each passage begins, to quote it or to encode it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mist_dist.corpus.columns import VECTORS, text_bytes
from mist_dist.corpus.documents import Documents
from mist_dist.corpus.ragged import first_of_run, to_lists
from mist_dist.corpus.read.vectors import vector_column
from mist_dist.corpus.text.encoder import encode_texts
from mist_dist.errors import InputError
from mist_dist.threads import side_by_side

CHUNK = 256  # texts in one task


@dataclass(frozen=True)
class Quotable:
    """Documents, their passages, and where those lie in the raw `texts`. Token lists have none."""

    documents: Documents
    passage: int
    words: pa.Array  # the vocabulary
    texts: pa.Array | None = None
    starts: np.ndarray | None = None  # (tokens,) the byte at which each begins in its text

    @cached_property
    def cut(self) -> tuple[Documents, np.ndarray]:
        """The passages, and the position of each one's document."""
        return self.documents.cut(self.passage)

    def excerpts(self, chosen: np.ndarray, characters: int) -> pa.Array:
        """Of the `chosen` passages, with an ellipsis where one is cut."""
        passages, owners = self.cut
        if self.texts is None or self.starts is None:
            own = passages.take(chosen)
            joined = pc.binary_join(to_lists(self.words.take(own.words), own.offsets), " ")
            spans = np.zeros((2, len(own)), int)
            return _excerpts(joined, np.arange(len(own)), spans, characters)
        starts = np.pad(self.starts, (0, 1))[passages.offsets]
        starts[np.append(first_of_run(owners), True)] = 0
        return _excerpts(self.texts, owners[chosen], starts[[chosen, chosen + 1]], characters)


def with_encoded(
    passages: Documents,
    excerpts: pa.Array,
    encoder: str,
    map_tasks: Callable[..., Iterable[np.ndarray]] = side_by_side,
    report: Callable[[int, int], None] = lambda done, total: None,
) -> Documents:
    """The passages, with the encoder's vector for each that has some text and no vector yet."""
    lengths = np.array(pc.binary_length(excerpts))
    known, given = passages.known_vectors()
    lengths[known] = 0
    places = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]  # for less padding
    chunks = [
        excerpts.take(places[at : at + CHUNK]).to_pylist() for at in range(0, len(places), CHUNK)
    ]
    made = [pa.nulls(0, VECTORS)]
    for matrix in map_tasks(partial(encode_texts, encoder=encoder), chunks):
        if len(known) and given.shape[1] != matrix.shape[1]:
            sizes = f"{given.shape[1]} numbers, and those of data.encoder {matrix.shape[1]}"
            raise InputError(f"the vectors of data.vectors have {sizes}")
        made.append(vector_column(matrix))
        report(sum(map(len, made)), len(places))
    return passages.with_vectors(places, pa.concat_arrays(made))


def _excerpts(texts: pa.Array, places: np.ndarray, spans: np.ndarray, characters: int) -> pa.Array:
    """Readable text from each text at `places`, between two bytes. A stop of 0 is its end."""
    data, offsets = text_bytes(texts)
    view, excerpts = data.data, []
    bounds = np.column_stack([*spans, offsets[places], offsets[places + 1]])
    for start, end, first, last in bounds.tolist():
        stop = min(first + end if end > start else last, first + start + 4 * (characters + 1))
        text = str(view[first + start : stop], "utf-8", "ignore")
        if len(text) > characters:
            space = text.rfind(" ", characters - 30, characters)
            text = text[: space if space > 0 else characters] + "…"
        elif stop < last:
            text = text.rstrip() + "…"
        excerpts.append("…" + text.lstrip() if start else text.strip())
    return pc.binary_join(pc.ascii_split_whitespace(pa.array(excerpts, pa.string())), " ")
