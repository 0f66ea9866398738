"""The errors that commands show as a message instead of a traceback."""


class InputError(ValueError):
    """A file, setting or argument cannot be used. The message names the cause and the remedy."""


def require(condition: bool, key: str, expected: str, value: object) -> None:
    """Refuse a setting, naming what was expected and what was given."""
    if not condition:
        raise InputError(f"{key} must be {expected}, not {value!r}")


def require_choice(key: str, value: object, *choices: str) -> None:
    require(value in choices, key, "one of " + ", ".join(choices), value)


class RunError(RuntimeError):
    """A run could not go on. The message says why; commands show it and exit with status 1."""


class Interrupted(KeyboardInterrupt):
    """A run was asked to stop, and has saved. Commands show the message and exit with 130."""
