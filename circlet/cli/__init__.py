"""The `circlet` command.

Each command is a module, imported only when it runs. Its docstring is its help, and it has:

    EXAMPLES                the text that ends its `--help`
    add_arguments(parser)
    execute(args) -> int    the exit status: 0, or 1 if a comparison failed
"""

from __future__ import annotations

import argparse
import errno
import importlib
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from circlet.errors import CircletError, printable, quoted

COMMANDS = {
    "run": "run a model on files",
    "eval": "score a model against the truth",
    "inspect": "show a model's inputs, outputs, nodes and needs",
    "compile": "write a model as an object file and a header for a microcontroller",
    "front-end": "write the model that turns sound into another model's features",
    "preflight": "check a model against TFLite Micro, and size its arena",
    "plan": "show where the arena goes, or write a smaller plan into the model",
    "diff": "compare two runs layer by layer",
    "bench": "time a model and each of its nodes",
    "golden record": "store inputs and outputs to compare later runs with",
    "golden check": "compare a model's outputs with stored ones",
    "golden show": "print a golden as text, for review",
}

_REFUSED = 2
# What a shell reports for a process that SIGINT or SIGPIPE ended.
_INTERRUPTED, _PIPE_CLOSED = 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and give its exit status."""
    try:
        status = _dispatch(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
    except SystemExit as stop:  # argparse has printed help or a usage error
        return int(stop.code or 0)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except CircletError as error:
        return _refuse(str(error))
    except OSError as error:
        if _is_closed_pipe(error):
            return _PIPE_CLOSED
        place = f"{quoted(str(error.filename))}: " if error.filename else ""
        return _refuse(f"{place}{error.strerror or error}")
    except MemoryError:
        return _refuse("out of memory")
    return status


class _Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str | None, epilog: str, usage: str | None = None) -> None:
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(prog, usage, description, epilog, formatter_class=formatter, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        self.exit(_REFUSED, f"{self.prog}: error: {printable(message)}\nSee '{self.prog} --help'.\n")


def _dispatch(words: list[str]) -> int:
    for name in COMMANDS:
        length = len(name.split())
        if words[:length] == name.split():
            command = importlib.import_module(f"circlet.cli.{name.replace(' ', '_').replace('-', '_')}")
            parser = _Parser(
                f"circlet {name}", command.__doc__, f"examples:\n{command.EXAMPLES.strip(chr(10))}"
            )
            command.add_arguments(parser)
            return int(command.execute(parser.parse_intermixed_args(words[length:])))
    return _explain(words)


def _explain(words: list[str]) -> int:
    """Answer a command line that names no command."""
    listing = "\n".join(f"  {name:<15}{summary}" for name, summary in COMMANDS.items())
    parser = _Parser(
        "circlet",
        f"Run, test and examine .circle and .tflite models.\n\ncommands:\n{listing}",
        "'circlet COMMAND --help' has options and examples.\n"
        "Exit status: 0 fine, 1 a comparison failed, 2 bad usage, model or input.",
        "circlet COMMAND MODEL ...",
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    if parser.parse_known_args(words)[0].version:
        from importlib.metadata import version

        print(f"circlet {version('circlet')}")
        return 0
    if started := [name for name in COMMANDS if name.split()[:1] == words[:1]]:
        parser.error(f"{quoted(words[0])} takes a second word: {' or '.join(started)}")
    if words:
        parser.error(f"{quoted(' '.join(words[:2]))} is not a command; there are: {', '.join(COMMANDS)}")
    parser.print_help(sys.stderr)
    return _REFUSED


def _is_closed_pipe(error: OSError) -> bool:
    if sys.platform == "win32" and error.errno == errno.EINVAL and error.filename is None:
        return not sys.stdout.isatty()  # that is all that Windows says of one
    return isinstance(error, BrokenPipeError)


def _refuse(message: str) -> int:
    with suppress(OSError):  # the status still tells
        print("circlet: error:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
    return _REFUSED
