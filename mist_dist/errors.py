"""The errors that commands show as a message instead of a traceback."""


class InputError(ValueError):
    """A file, setting or argument cannot be used. The message names the cause and the remedy."""


def quoted(value: object) -> str:
    """A value for a message, cut short where a cell holds a whole text or column."""
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:77]}..."


def require(condition: bool, key: str, expected: str, value: object) -> None:
    """Refuse a setting, naming what was expected and what was given."""
    if not condition:
        raise InputError(f"{key} must be {expected}, not {quoted(value)}")


def require_choice(key: str, value: object, *choices: str) -> None:
    require(value in choices, key, "one of " + ", ".join(choices), value)


class RunError(RuntimeError):
    """A run could not go on. The message says why; commands show it and exit with status 1."""


class Interrupted(KeyboardInterrupt):
    """A run was asked to stop, and has saved. Commands show the message and exit with 130."""
