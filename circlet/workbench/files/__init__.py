"""Output files that appear whole or not at all, and never in the place of an input or a golden."""

from __future__ import annotations

import os
import signal
import stat
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, BinaryIO, TypeAlias

from circlet.errors import InputError, quoted
from circlet.schema.source import split_key

Path: TypeAlias = str | os.PathLike[str]

GOLDEN_FORMAT = "circlet-golden"
"""How a golden file names its format."""

_ENDINGS = [ending for ending in signal.Signals if ending.name in ("SIGTERM", "SIGHUP")]


@contextmanager
def atomic_output(path: Path, protect: Iterable[Path] = (), *, is_golden: bool = False) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` if the block succeeds.

    `protect` names what is being read: files, or folders such as an nnpackage. None is ever replaced.
    Nor is a golden, unless the new file `is_golden` too.
    """
    name, target = quoted(os.fspath(path)), os.path.realpath(path)
    existing = os.stat(target) if os.path.exists(target) else None
    if existing is not None:
        if not stat.S_ISREG(existing.st_mode):
            raise InputError(f"cannot write {name}: it is a folder or a device, not a file")
        if any(_covers(source, target, existing) for source in protect):
            raise InputError(f"{name} is also being read; write to another file")
        if not is_golden and holds_golden(target):
            raise InputError(f"{name} is a golden, which only `circlet golden record --force` replaces")
    draft = os.path.join(os.path.dirname(target), f".circlet-{os.urandom(6).hex()}.part")
    with _removed_at_end(draft):
        with blaming(f"cannot write {name}"):
            file = open(draft, "x+b")  # noqa: SIM115
        with file:
            yield file
        if existing is not None and os.name == "posix":  # Windows could not remove a read-only draft
            os.chmod(draft, stat.S_IMODE(existing.st_mode))
        with blaming(f"cannot replace {name}"):  # as on Windows, if it is read-only or open elsewhere
            os.replace(draft, target)


def blamed(place: str, error: InputError | OSError) -> InputError:
    """`error` with the place of the fault before it, which an OSError's own text would repeat."""
    return InputError(f"{place}: {getattr(error, 'strerror', None) or error}")


@contextmanager
def blaming(place: str) -> Iterator[None]:
    """Raises any fault of the block as `blamed` on the place."""
    try:
        yield
    except (InputError, OSError) as error:
        raise blamed(place, error) from None


@contextmanager
def _removed_at_end(path: str) -> Iterator[None]:
    """However the block ends. A signal that would end the process without unwinding still ends it."""
    owner = os.getpid()
    previous: dict[signal.Signals, Any] = {}

    def clean_up() -> None:
        if os.getpid() == owner:  # a forked child inherits the handler, but not the file
            with suppress(OSError):
                os.unlink(path)
        for ending, handler in previous.items():
            signal.signal(ending, handler)

    def on_signal(number: int, frame: object) -> None:
        clean_up()
        signal.raise_signal(number)

    try:
        if threading.current_thread() is threading.main_thread():
            for ending in _ENDINGS:
                handler = signal.getsignal(ending)
                # A program's own handler may carry on, or else unwinds. Ours is that of an outer block.
                if handler == signal.SIG_DFL or getattr(handler, "__module__", None) == __name__:
                    previous[ending] = handler
                    signal.signal(ending, on_signal)
        yield
    finally:
        clean_up()


def holds_golden(path: str) -> bool:
    """Whether a file is a golden of any version, even one whose arrays are damaged."""
    from circlet.workbench.files.npy import open_npz

    with suppress(InputError, OSError), open_npz(path) as archive:
        meta = archive.open("meta")
        return meta.dtype.kind == "S" and GOLDEN_FORMAT.encode() in meta.read(1).tobytes()
    return False


def _covers(source: Path, target: str, target_status: os.stat_result) -> bool:
    try:
        status = os.stat(split_key(os.fspath(source))[0])
    except OSError:
        return False
    if stat.S_ISDIR(status.st_mode):
        return target.startswith(os.path.join(os.path.realpath(source), ""))
    return os.path.samestat(status, target_status)


def write_folder(folder: Path, files: Mapping[str, bytes], protect: Iterable[Path] = ()) -> list[str]:
    """Write all of the named files or none, and give their paths. Folders are made if need be."""
    paths, protected = [os.path.join(folder, name) for name in files], list(protect)
    for parent in dict.fromkeys([os.fspath(folder), *map(os.path.dirname, paths)]):
        with blaming(f"cannot make the folder {quoted(parent)}"):
            os.makedirs(parent, exist_ok=True)
    with ExitStack() as drafts:
        for path, content in zip(paths, files.values(), strict=True):
            drafts.enter_context(atomic_output(path, protected)).write(content)
    return paths
