"""Reaching the nested fields of records by dotted names, such as `user.name`."""

from collections.abc import Iterable, Iterator
from typing import Any

from mist_dist.corpus.columns import find_column

type Record = dict[str, Any]


def flattened(records: Iterable[Record], names: list[str]) -> Iterator[Record]:
    """The records with each dotted name as a field of its own.

    Where the way to the first name leads through a list, as in a page of tweets, each of its items
    is a record. A list on the way to another name gives that field a list of values.
    """
    paths = {name: name.split(".") for name in names}
    for whole in records:
        for record in [whole] if names[0] in whole else _spread(whole, paths[names[0]][:-1]):
            found = {name: _reach(record, path) for name, path in paths.items() if len(path) > 1}
            yield {name: value for name, value in found.items() if value is not None} | record


def _spread(record: Record, path: list[str]) -> Iterator[Record]:
    key = _key(record, path[0]) if path else None
    inner = None if key is None else record[key]
    if key is None or not isinstance(inner, list | dict):
        yield record
        return
    for item in inner if isinstance(inner, list) else [inner]:
        for each in _spread(item, path[1:]) if isinstance(item, dict) else [item]:
            yield record | {key: each}


def _reach(value: Any, path: list[str]) -> Any:
    if not path:
        return value
    if isinstance(value, list):
        return [_reach(item, path) for item in value]
    key = _key(value, path[0]) if isinstance(value, dict) else None
    return None if key is None else _reach(value[key], path[1:])


def _key(record: Record, name: str) -> str | None:
    if name in record:
        return name
    place = find_column(name, list(record))
    return None if place is None else list(record)[place]
