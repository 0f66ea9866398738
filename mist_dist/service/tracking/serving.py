"""A finished RUN as an MLflow pyfunc model. MLflow loads it through this module, with no pickle."""

import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from mist_dist import storage
from mist_dist.analysis.documents import share_columns, share_table
from mist_dist.corpus.columns import find_column
from mist_dist.corpus.encoding import encode
from mist_dist.training.fitted import Fitted

LARGEST_COPY = 2**30  # bytes of a model, beyond which MLflow gets only its URL
REFERENCE = "reference.txt"
UNUSED_IN_SERVING = {"ray"}


class Served:
    def __init__(self, fitted: Fitted) -> None:
        self._fitted = fitted

    def predict(self, rows: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        """The shares `topic_0, topic_1, ...` of each row."""
        columns = share_columns(self._fitted)
        if rows.empty:
            return pd.DataFrame(columns=columns, dtype="float32")
        has_ids = find_column(self._fitted.summary.settings.id or "id", list(rows)) is not None
        pieces = encode(self._fitted.summary, rows, **{} if has_ids else {"id": None})
        tables = (share_table(self._fitted, piece) for piece in pieces)
        return pa.concat_tables(t.select(columns) for t in tables).to_pandas().set_axis(rows.index)


def _load_pyfunc(folder: str) -> Served:
    """MLflow calls this by name."""
    reference = Path(folder, REFERENCE)
    return Served(Fitted.load(reference.read_text() if reference.exists() else folder))


def description(fitted: Fitted) -> dict[str, Any]:
    """What the process that talks to MLflow needs to log a loaded model, as JSON."""
    assert fitted.run is not None
    summary, settings = fitted.summary, fitted.summary.settings
    fs, path = storage.resolve(fitted.run.model)
    needed = [*settings.text.split(","), *settings.features, *[settings.time] * summary.needs_time]
    optional = [settings.time, settings.vectors, settings.id or "id"]
    return {
        "source": fitted.run.model if fs.du(path) <= LARGEST_COPY else None,
        "reference": {REFERENCE: storage.redact(fitted.run.url)},
        "loader": __name__,
        "inputs": {name.strip(): name in needed for name in [*needed, *optional] if name},
        "outputs": share_columns(fitted),
        "requirements": _requirements(fitted),
    }


def _requirements(fitted: Fitted) -> list[str]:
    """The installed releases of this package's dependencies. Its own code goes with the model."""
    settings, names = fitted.summary.settings, []
    with suppress(metadata.PackageNotFoundError):  # as in a Ray job that brought only the code
        declared = metadata.requires("mist-dist") or []
        names = [re.split(r"[^\w-]", each)[0] for each in declared if ";" not in each]
    names += ["sentence-transformers"] * bool(settings.encoder)
    names += ["kiwipiepy"] * (settings.lemmas and "ko" in settings.language.split(","))
    kept = sorted(set(names) - UNUSED_IN_SERVING)
    return [f"{name}=={metadata.version(name).partition('+')[0]}" for name in kept]
