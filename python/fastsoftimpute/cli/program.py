"""Chooses the command, and turns a user's mistake into one line and an exit status."""

import atexit
import gc
import os
import pkgutil
import sys
import warnings
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

from .. import __version__
from . import commands

_EXAMPLES = """\
examples:
  fastsoftimpute impute survey.xlsx -o filled.xlsx
  fastsoftimpute fit ratings.csv -o model.fsi
  fastsoftimpute recommend model.fsi --user 42 -n 5

`fastsoftimpute COMMAND --help` shows a command's options.
"""


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"fastsoftimpute: error: {message} (see `{self.prog} --help`)\n")


def build_parser(only: str | None = None) -> ArgumentParser:
    """Return the parser of all the commands, or of `only` one if it is among them."""
    parser = _Parser(
        prog="fastsoftimpute",
        description="Fill the gaps in a table, recommend items, or estimate an effect in a panel.",
        epilog=_EXAMPLES,
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    names = [name for _, name, _ in pkgutil.iter_modules(commands.__path__)]
    for name in [only] if only in names else names:
        module = import_module(f"{commands.__name__}.{name}")
        command = subparsers.add_parser(
            name,
            help=module.HELP,
            description=module.HELP.capitalize() + ".",
            epilog=module.EXAMPLES,
            formatter_class=RawDescriptionHelpFormatter,
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    words = sys.argv[1:] if argv is None else argv
    args = build_parser(next(iter(words), None)).parse_args(words)
    if argv is None:  # the process is ours
        _prepare_process(getattr(args, "threads", None))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = _show_warning
            args.run(args)
    except KeyboardInterrupt:
        _say("interrupted")
        return 130
    except BrokenPipeError:  # as under `| head`; Python would report it again on exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        _say(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
    except MemoryError as error:
        _say(f"error: not enough memory. {error}")
    except (ValueError, ImportError) as error:
        _say(f"error: {error}")
    else:
        return 0
    return 1


def _prepare_process(threads: int | None) -> None:
    """Settle, before they are imported, what the libraries do as they start."""
    # Imports make many objects that never die, and looking for cycles among them takes a fifth of
    # a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    sys.meta_path.insert(0, _WithoutPandas())
    if threads:  # the first is PyArrow's too
        for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
            os.environ[name] = str(threads)


class _WithoutPandas:
    """PyArrow and scikit-learn import pandas if they can, which takes longer than most commands."""

    def find_spec(self, name: str, *_: Any) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the command line does not use pandas", name=name)


def _say(message: str) -> None:
    print("fastsoftimpute:", *message.split(), file=sys.stderr)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    _say(f"warning: {message}")
