"""What a RUN was begun with, kept in run.json so that a resume cannot silently change it."""

import zlib
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from mist_dist import storage
from mist_dist.config import flatten
from mist_dist.corpus.dataset import Dataset
from mist_dist.corpus.read.files import find_files
from mist_dist.errors import InputError
from mist_dist.settings import Settings
from mist_dist.training.layout import RunFolder

SAMPLED_BYTES = 1 << 22  # from each end of each corpus file
FIXED = ("data.", "model.", "train.")
SHAPING_DATASET = ("data.", "model.kind", "train.seed")


@dataclass
class Recipe:
    """
    Attributes:
        corpus: The CORPUS or DATASET, for messages only: it may be moved.
        content: A signature of the corpus's files, or a given DATASET's fingerprint.
        base: The RUN of a warm start.
        given: The fixed settings as asked for.
        resolved: The same with the defaults that training chose.
        dataset: The fingerprint of the prepared dataset, once there is one.
    """

    corpus: str
    content: str
    base: str | None
    given: dict[str, Any]
    resolved: dict[str, Any] = field(default_factory=dict)
    dataset: str | None = None

    @classmethod
    def of(cls, corpus: str, settings: Settings, base: str | None) -> "Recipe":
        prepared = Dataset.is_dataset(corpus)
        inputs = filter(None, [corpus, settings.data.links])
        content = (
            Dataset.open(corpus).fingerprint if prepared else "-".join(map(_signature, inputs))
        )
        return cls(storage.redact(corpus), content, base and storage.redact(base), fixed(settings))

    @classmethod
    def load(cls, record: str) -> "Recipe | None":
        try:
            return cls(**storage.read_json(record))
        except FileNotFoundError:
            return None
        except (ValueError, TypeError):
            raise InputError(f"{storage.redact(record)} is not a record of ours") from None

    def save(self, record: str) -> None:
        storage.write_json(record, asdict(self))

    def resumes(self, earlier: "Recipe", folder: RunFolder, has_work: bool) -> bool:
        """Whether this goes on with `earlier`. If not, it is refused where work would be lost."""
        differences = earlier.differences(self)
        if differences and has_work:
            raise InputError(
                f"cannot resume {folder}: {'; '.join(differences)}. "
                "Repeat the first command, or choose another folder."
            )
        return not differences

    def differences(self, new: "Recipe", keys: tuple[str, ...] = FIXED) -> list[str]:
        """How `new` departs from this recipe, in its inputs and the settings under `keys`."""
        found = [
            f"{key} was {self.given[key]!r} and is now {value!r}"
            for key, value in new.given.items()
            if key.startswith(keys)
            and key in self.given
            and value not in (self.given[key], self.resolved.get(key, self.given[key]))
        ]
        if new.content not in (self.content, self.dataset):
            moved = f"{new.corpus} is not the data of {self.corpus}"
            found.append(
                f"the data in {new.corpus} has changed" if new.corpus == self.corpus else moved
            )
        if new.base != self.base:
            found.append(f"the run to update was {self.base} and is now {new.base}")
        return found


def with_absolute_paths(settings: Settings) -> Settings:
    """For workers and jobs, which have working directories of their own."""
    links, embeddings = settings.data.links, settings.model.embeddings
    return replace(
        settings,
        data=replace(settings.data, links=links and storage.absolute(links)),
        model=replace(settings.model, embeddings=embeddings and storage.absolute(embeddings)),
    )


def fixed(settings: Settings) -> dict[str, Any]:
    return {key: value for key, value in flatten(settings).items() if key.startswith(FIXED)}


def _signature(corpus: str) -> str:
    """Of each file's size and both its ends, so that a large corpus is not read a second time."""
    crc = 0
    fs, root = storage.resolve(corpus)
    with storage.first_contact(corpus):
        paths = find_files(fs, root, storage.redact(corpus))
    for path in paths:
        size = fs.size(path)
        crc = zlib.crc32(str(size).encode(), crc)
        for start in sorted({0, max(0, size - SAMPLED_BYTES)}) if size else ():
            end = min(size, start + SAMPLED_BYTES)
            crc = zlib.crc32(fs.cat_file(path, start=start, end=end), crc)
    return f"{crc:08x}"
