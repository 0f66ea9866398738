"""How a corpus is read and turned into passages."""

import codecs
from dataclasses import dataclass, field

from mist_dist.errors import InputError, require, require_choice

LONGEST_PHRASE = 4
FORMATS = "csv", "json", "jsonl", "parquet", "excel", "text"
# Values of data.date_format for dates stored as counts: the day of zero, and a unit's seconds.
COUNTED_DATES = {
    "unix": ("1970-01-01", 1.0),
    "unix_ms": ("1970-01-01", 0.001),
    "excel": ("1899-12-30", 86_400.0),
}


@dataclass
class DataSettings:
    """The `data.*` settings. Column names match in any letter case."""

    text: str = "text"  # column of strings or token lists; or several of strings, as in title,body
    time: str = "time"
    id: str | None = None  # by default `id`, if all there and distinct; else the row number from 0
    features: list[str] = field(default_factory=list)  # metadata columns
    list_separators: dict[str, str] = field(default_factory=dict)  # {authors: ";"}
    links: str | None = None  # a file with columns source and target
    wording: str | None = None  # a column whose groups may word each topic in their own way

    vectors: str | None = None  # a column with a vector for each document
    encoder: str | None = None  # a sentence-transformers model that makes them, by name or folder
    vector_sample: int = 32_000  # passages whose vectors training starts from, and that it encodes

    format: str | None = None  # of files whose names do not tell, and of .txt files
    encoding: str = "utf-8"
    sheet: str | None = None  # of a workbook; by default all that have the wanted columns
    date_format: str | None = None  # strptime codes, such as %d.%m.%y; or unix, unix_ms, excel
    day_first: bool | None = None  # whether 01/02/2024 is in February
    decimal: str | None = None  # "." or "," in features; needed when 1,234 could be either

    language: str = "auto"  # whose stop words to drop: auto, none, or codes such as en,fr
    stop_words: list[str] = field(default_factory=list)  # dropped as well
    keep_words: list[str] = field(default_factory=list)  # kept although they are stop words
    lemmas: bool = False  # count a word's inflections as one
    phrases: int = 1  # also count runs of up to this many adjacent words
    boilerplate: str = "drop"  # or keep: sentences that are stamped on many rows

    min_df: int | None = None  # fewest documents a word must be in; by default from their number
    max_words: int | None = None  # keep only the commonest
    passage: int = 100  # n tokens are cut into max(1, n // passage) passages; 0 never cuts
    holdout: float = 0.02  # share of the documents kept aside for validation

    def __post_init__(self) -> None:
        for key in "text", "time", "id":
            name = "id" if key == "id" and self.id is None else getattr(self, key)
            require(isinstance(name, str) and bool(name.strip()), f"data.{key}", "a column", name)
        for key in "features", "stop_words", "keep_words":
            names = getattr(self, key)
            listed = not isinstance(names, str) and all(isinstance(name, str) for name in names)
            require(listed, f"data.{key}", "a list of strings", names)
        distinct = len({"id", *self.features}) == len(self.features) + 1
        require(distinct, "data.features", "distinct columns other than id", self.features)
        for name, separator in self.list_separators.items():
            require(name in self.features, "a key of data.list_separators", "a feature", name)
            require(bool(separator), f"data.list_separators.{name}", "some text", separator)
        for key in "min_df", "max_words", "vector_sample":
            count = getattr(self, key)
            whole = count is None or (count >= 1 and count % 1 == 0)
            require(whole, f"data.{key}", "a whole number, at least 1", count)
        if self.format is not None:
            require_choice("data.format", self.format, *FORMATS)
        require_choice("data.boilerplate", self.boilerplate, "drop", "keep")
        require(self.passage >= 0, "data.passage", "0 or more", self.passage)
        require(0 <= self.holdout < 1, "data.holdout", "at least 0 and below 1", self.holdout)
        lengths = range(1, LONGEST_PHRASE + 1)
        require(self.phrases in lengths, "data.phrases", f"1 to {LONGEST_PHRASE}", self.phrases)
        coded = self.date_format in (None, *COUNTED_DATES) or "%" in str(self.date_format)
        formats = f"strptime codes such as %d/%m/%Y, or one of {', '.join(COUNTED_DATES)}"
        require(coded, "data.date_format", formats, self.date_format)
        require(self.decimal in (None, ".", ","), "data.decimal", '"." or ","', self.decimal)
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise InputError(
                f"data.encoding must be a name such as utf-16 or cp1252, not {self.encoding!r}"
            ) from None
