"""The exceptions that circlet raises, and how untrusted text enters their messages."""


class CircletError(Exception):
    """The base of every error that a model or an input can cause."""


class ModelError(CircletError):
    """The model file is invalid."""


class UnsupportedError(CircletError):
    """The model is valid, but needs something that circlet does not implement."""


class LimitError(UnsupportedError):
    """The model needs more than one of the adjustable `Limits` allows."""


class InputError(CircletError):
    """The data given to a model does not suit it."""


def printable(text: str) -> str:
    """`text` with control and invisible characters escaped, so that a terminal shows it as text."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def quoted(name: str) -> str:
    """A name from a model or a user, escaped, shortened and quoted for a message."""
    shown = name if len(name) <= 80 else f"{name[:38]}...{name[-39:]}"
    return f"'{printable(shown)}'"
