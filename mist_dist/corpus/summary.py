"""What a saved model carries about its corpus."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mist_dist import storage
from mist_dist.corpus.columns import to_arrow
from mist_dist.corpus.documents import Documents
from mist_dist.corpus.read.links import link_ends
from mist_dist.corpus.read.sources import InMemory, column
from mist_dist.corpus.tables import read_table, write_table
from mist_dist.corpus.text.spelling import fold
from mist_dist.corpus.values.features import FeatureType, metadata_of
from mist_dist.corpus.values.times import TimeAxis
from mist_dist.corpus.vocabulary import Vocabulary
from mist_dist.errors import InputError, quoted
from mist_dist.settings.data import DataSettings
from mist_dist.storage.formats import read_manifest

FORMAT = 2
DROPPED = pa.schema({"id": pa.string(), "reason": pa.string()})
BOILERPLATE = pa.schema({"key": pa.uint64(), "rows": pa.int64(), "words": pa.string()})
LEAST_KNOWN, FEWEST_JUDGED = 0.1, 20  # of the training text's coverage, in this many tokens
MOST_DISTINCT_TIMES = 256
TIME_QUANTILES = 257


@dataclass(eq=False)
class CorpusSummary:
    """
    Attributes:
        readers: Of the tables that are read when asked for: always `sample`, and if there is one
            `dropped`, `boilerplate`, `links` with `ids`, a count matrix's `columns`, and
            `vectors`, a sample of the passages that have one. A model with features adds `ledger`.
        coverage: The share of the corpus's tokens that are of words in the vocabulary.
    """

    settings: DataSettings
    axis: TimeAxis
    vocabulary: Vocabulary
    passages: int  # for training
    tokens: int  # for training
    time_quantiles: np.ndarray  # (257,) of training passages; the ends are those of all kept rows
    distinct_times: np.ndarray | None  # sorted, if there are at most 256
    readers: dict[str, Callable[[], pa.Table]]
    feature_types: dict[str, FeatureType] = field(default_factory=dict)
    needs_time: bool = True
    coverage: float = 1.0
    vector_size: int = 0
    _tables: dict[str, pa.Table] = field(default_factory=dict, init=False)

    def table(self, name: str) -> pa.Table:
        if name not in self._tables:
            self._tables[name] = self.readers[name]()
        return self._tables[name]

    @property
    def links(self) -> pa.Table | None:
        return self.table("links") if "links" in self.readers else None

    @property
    def boilerplate(self) -> pa.Table:
        known = "boilerplate" in self.readers
        return self.table("boilerplate") if known else BOILERPLATE.empty_table()

    def listed_boilerplate(self) -> pa.Table:
        """The `words` and `rows` of each sentence that was set aside, the commonest first."""
        table = self.boilerplate.select(["words", "rows"]).drop_null()
        return table.filter(pc.field("rows") > 0).sort_by([("rows", "descending")])

    def linkable_ids(self) -> pa.Array:
        """Those of the training documents. Format 1 has only the sampled and the linked ones."""
        if "ids" in self.readers:
            return to_arrow(self.table("ids")["id"])
        sampled = pc.struct_field(to_arrow(self.table("sample")["metadata"]), "id")
        return pa.concat_arrays([link_ends(self.links), sampled])

    def find_words(self, typed: Sequence[str]) -> np.ndarray:
        """The id of each as it is typed, or else as the tokeniser would spell it, or else -1."""
        ids = self.vocabulary.lookup(list(typed)).astype(np.int64)
        if (ids < 0).any():
            from mist_dist.corpus.text.tokenizer import spelt_as_words

            for spelt in spelt_as_words(typed, self.settings), list(map(fold, typed)):
                ids = np.where(ids >= 0, ids, self.vocabulary.lookup(spelt))
        return ids

    def sample(self) -> Documents:
        """Up to 20,000 random training passages. In a saved model they have no words."""
        return Documents.from_table(self.table("sample"))

    def anonymous(self, documents: Documents) -> Documents:
        """Without words, and without ids unless links need them."""
        if documents.metadata is not None and self.links is None:
            blank = documents.metadata.set_column(0, "id", pa.repeat("", len(documents)))
            documents = replace(documents, metadata=blank)
        return documents.without_words()

    def with_table(self, name: str, table: pa.Table) -> CorpusSummary:
        return replace(self, readers=self.readers | {name: table.slice})

    def without_text(self) -> CorpusSummary:
        """A copy in memory that is fit to share: nothing in it quotes or rebuilds a document."""
        stamped = self.boilerplate
        tables = {name: self.table(name) for name in self.readers.keys() - {"vectors"}} | {
            "sample": self.anonymous(self.sample()).to_table(),
            "boilerplate": stamped.set_column(2, "words", pa.nulls(len(stamped), pa.string())),
        }
        words = self.vocabulary
        return replace(
            self,
            vocabulary=Vocabulary.of(words.words, words.counts, words.passage_counts),
            readers={name: table.slice for name, table in tables.items()},
        )

    def with_columns(self, source: Any) -> Any:
        """A count matrix that comes without words has those that the training matrix had."""
        if isinstance(source, InMemory) and source.vocabulary is None and "columns" in self.readers:
            return replace(source, vocabulary=self.table("columns")["word"])
        return source

    def require_known(self, known: int, tokens: int) -> None:
        """Refuse input so foreign that its shares would be little more than the prior."""
        if tokens >= FEWEST_JUDGED and known < LEAST_KNOWN * self.coverage * tokens:
            examples = ", ".join(map(quoted, self.vocabulary.words[:3].to_pylist()))
            raise InputError(
                f"the model knows only {known:,} of the input's {tokens:,} words. Its own are "
                f"such as {examples}. Check data.text, the language, the spelling of tokens, and "
                "for a count matrix give the words of its columns as vocabulary="
            )

    def require_fitting(self, vectors: np.ndarray) -> None:
        """Refuse new input's matrix of vectors, unless they are like those of training."""
        if len(vectors) and vectors.shape[1] != self.vector_size:
            had = self.vector_size or "none: it was trained without vectors"
            raise InputError(
                f"these vectors have {vectors.shape[1]} numbers, and the model's had {had}"
            )

    def save(self, url: str) -> None:
        """Write into the folder `url`, with summary.json last."""
        self.vocabulary.save(storage.join(url, "vocabulary.parquet"))
        for name in self.readers:
            write_table(storage.join(url, f"{name}.parquet"), self.table(name))
        links = self.settings.links and storage.redact(self.settings.links)
        facts = {
            "format": FORMAT,
            "settings": asdict(replace(self.settings, links=links)),
            "axis": asdict(self.axis),
            "feature_types": {name: asdict(kind) for name, kind in self.feature_types.items()},
            "needs_time": self.needs_time,
            "tables": sorted(self.readers),
            "words": len(self.vocabulary),
            "passages": self.passages,
            "tokens": self.tokens,
            "coverage": self.coverage,
            "vector_size": self.vector_size,
            "time_quantiles": self.time_quantiles.tolist(),
            "distinct_times": None if self.distinct_times is None else self.distinct_times.tolist(),
        }
        storage.write_json(storage.join(url, "summary.json"), facts)

    @staticmethod
    def load(url: str) -> CorpusSummary:
        facts = read_manifest(storage.join(url, "summary.json"), FORMAT)
        if facts["format"] == 1:
            facts = _from_format_1(facts, url)
        types = {
            name: FeatureType(**kind | {"axis": kind["axis"] and TimeAxis(**kind["axis"])})
            for name, kind in facts["feature_types"].items()
        }
        return CorpusSummary(
            DataSettings(**facts["settings"]),
            TimeAxis(**facts["axis"]),
            Vocabulary.load(storage.join(url, "vocabulary.parquet"), facts["words"]),
            facts["passages"],
            facts["tokens"],
            np.array(facts["time_quantiles"]),
            None if facts["distinct_times"] is None else np.array(facts["distinct_times"]),
            {n: partial(read_table, storage.join(url, f"{n}.parquet")) for n in facts["tables"]},
            types,
            facts["needs_time"],
            facts["coverage"],
            facts.get("vector_size", 0),
        )


def _from_format_1(facts: dict[str, Any], url: str) -> dict[str, Any]:
    """It kept boilerplate, took CST for Chicago's time, and had dropped rows only in datasets."""
    dropped = storage.exists(storage.join(url, "dropped.parquet"))
    return facts | {
        "tables": ["sample", *["links"] * facts["has_links"], *["dropped"] * dropped],
        "settings": facts["settings"] | {"boilerplate": "keep"},
        "axis": facts["axis"] | {"usual_zones": facts["axis"]["zone"] is not None},
        "coverage": 0.1 if facts["settings"]["max_words"] else 1.0,
    }


def to_documents(
    rows: pa.Table,
    codes: np.ndarray,
    offsets: np.ndarray,
    ids: np.ndarray,
    axis: TimeAxis,
    types: dict[str, FeatureType] | None,
) -> Documents:
    """A piece's rows, whose token `codes` index word `ids`. Words with the id -1 are skipped."""
    values = column(rows, "time")
    times = axis.parse(
        pa.nulls(len(rows), pa.float64()) if values is None else values, allow_missing=True
    )
    metadata = None if types is None else metadata_of(rows, types)
    sources = np.array(rows["row"])
    vectors = column(rows, "vector")
    documents = Documents(ids.take(codes), offsets, np.array(times), sources, metadata, vectors)
    return documents if ids.min(initial=0) >= 0 else documents.keep_tokens(documents.words >= 0)
