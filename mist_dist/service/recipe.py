"""What a RUN was begun with, kept in run.json so that a resume cannot silently change it."""

import hashlib
import json
import zlib
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from mist_dist import storage
from mist_dist.config import SHAPING, flatten
from mist_dist.corpus.dataset import Dataset
from mist_dist.corpus.read.listing import CorpusFiles
from mist_dist.corpus.text.encoder import located
from mist_dist.errors import InputError
from mist_dist.progress import phase
from mist_dist.settings import Settings
from mist_dist.storage.formats import require_format
from mist_dist.training.layout import RunFolder

FORMAT = 2
BLOCK_BYTES = 1 << 22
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
        versions: A signature of the files' ETags. While it holds, they need not be read again.
        format: Under 1, `content` covers only both ends of each file.
    """

    corpus: str
    content: str
    base: str | None
    given: dict[str, Any]
    resolved: dict[str, Any] = field(default_factory=dict)
    dataset: str | None = None
    versions: str | None = None
    format: int = 1

    @classmethod
    def of(
        cls, corpus: str, settings: Settings, base: str | None, earlier: Recipe | None
    ) -> Recipe:
        """Its content is signed in the same way as that of `earlier`, the folder's recipe."""
        recipe = cls(storage.redact(corpus), "", base and storage.redact(base), fixed(settings))
        recipe.format = earlier.format if earlier else FORMAT
        if Dataset.is_dataset(corpus):
            return replace(recipe, content=Dataset.open(corpus).fingerprint)
        inputs = [(corpus, settings.data.format), (settings.data.links, None)]
        files = [CorpusFiles.find(url, kind) for url, kind in inputs if url]
        recipe.versions = _versions(files)
        if earlier and recipe.versions and recipe.versions == earlier.versions:
            return replace(recipe, content=earlier.content)
        with phase("checking the corpus"):
            return replace(recipe, content="-".join(_signature(f, recipe.format) for f in files))

    @classmethod
    def load(cls, record: str) -> Recipe | None:
        try:
            recipe = cls(**storage.read_json(record))
        except FileNotFoundError:
            return None
        except ValueError, TypeError:
            raise InputError(f"{storage.redact(record)} is not a record of ours") from None
        require_format(storage.redact(record), recipe.format, FORMAT)
        if recipe.format == 1 and recipe.given.get("data.id") == "id":
            recipe.given["data.id"] = None  # as it is now by default
        return recipe

    def save(self, record: str) -> None:
        storage.write_json(record, asdict(self))

    def resumes(self, earlier: Recipe, folder: RunFolder, has_work: bool) -> bool:
        """Whether this goes on with `earlier`. If not, it is refused where work would be lost."""
        differences = earlier.differences(self)
        if differences and has_work:
            raise InputError(
                f"cannot resume {folder}: {'; '.join(differences)}. "
                "Repeat the first command, or choose another folder."
            )
        return not differences

    def differences(self, new: Recipe, keys: tuple[str, ...] = SHAPING) -> list[str]:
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
    encoder = located(settings.data.encoder)
    return replace(
        settings,
        data=replace(settings.data, links=links and storage.absolute(links), encoder=encoder),
        model=replace(settings.model, embeddings=embeddings and storage.absolute(embeddings)),
    )


def fixed(settings: Settings) -> dict[str, Any]:
    return {key: value for key, value in flatten(settings).items() if key.startswith(SHAPING)}


def _versions(inputs: list[CorpusFiles]) -> str | None:
    """None unless an object store vouches for each file. A disk's times can be set at will."""
    tags = [(path, info.get("ETag")) for files in inputs for path, info in files.infos.items()]
    if not all(tag and not tag.startswith("W/") for _, tag in tags):
        return None
    return hashlib.sha256(json.dumps(tags).encode()).hexdigest()[:32]


def _signature(files: CorpusFiles, version: int) -> str:
    """Of the files' bytes, and of their names within a folder, which may hold dates."""
    crc = 0
    for path, info in files.infos.items():
        size = info["size"]
        if version == 1:
            crc = zlib.crc32(str(size).encode(), crc)
            for start in sorted({0, max(0, size - BLOCK_BYTES)}) if size else ():
                end = min(size, start + BLOCK_BYTES)
                crc = zlib.crc32(files.fs.cat_file(path, start=start, end=end), crc)
            continue
        crc = zlib.crc32(files.relative(path).encode(errors="replace"), crc)
        with files.open(path) as file:
            while block := file.read(BLOCK_BYTES):
                crc = zlib.crc32(block, crc)
    return f"{crc:08x}"
