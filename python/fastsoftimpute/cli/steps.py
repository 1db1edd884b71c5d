"""Steps that several commands share: early checks, the plot, the summary, opening a model."""

import json
import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

_PLOT_FORMATS = ".png", ".svg", ".pdf", ".jpg", ".jpeg", ".eps"


def check_outputs(args: Namespace, inputs: Iterable[str | os.PathLike[str]]) -> None:
    """Refuse now an output that would overwrite an input, or that would fail after a long fit."""
    plot = getattr(args, "plot", None)
    if plot:
        if getattr(args, "lam", "auto") != "auto":
            raise ValueError("--plot draws the search for lambda, and with --lam there is none")
        if Path(plot).suffix.lower() not in _PLOT_FORMATS:
            raise ValueError(f"--plot needs a name that ends in {', '.join(_PLOT_FORMATS)}")
        if find_spec("matplotlib") is None:
            raise ValueError("--plot needs matplotlib: pip install matplotlib")
    outputs = [
        Path(x) for x in (args.output, plot, getattr(args, "save", None)) if x not in (None, "-")
    ]
    if len({output.resolve() for output in outputs}) < len(outputs):
        raise ValueError("two outputs have the same name")
    sources = [source for source in inputs if os.path.isfile(source)]
    for output in outputs:
        if output.is_dir():
            raise ValueError(f"cannot write {output}: it is a folder")
        if not output.parent.is_dir():
            raise ValueError(f"cannot write {output}: there is no folder {output.parent}")
        if not os.access(output if output.exists() else output.parent, os.W_OK):
            raise ValueError(f"cannot write {output}: permission denied")
        if output.exists() and any(map(output.samefile, sources)):
            raise ValueError(f"{output} is also an input; write the result under another name")


def silence_baseline_warning(args: Namespace) -> None:
    """The summary says when means were not beaten, so the warning would say it twice."""
    from ..selection.report import BaselineWarning

    if not args.quiet:
        warnings.simplefilter("ignore", BaselineWarning)


def save_plot(model: Any, path: str | None, draw: Callable[[Any], Any] | None = None) -> None:
    """Save the figure that `draw` makes of the model; by default, that of its path."""
    if path:
        from ..core.atomic import replacing
        from ..path.plots import plot_path

        with replacing(path) as temporary:
            (draw or plot_path)(model).savefig(temporary)


def summarise(
    args: Namespace, lines: list[str], facts: dict[str, Any], results: bool = True
) -> None:
    """Print the closing summary: `lines` for people, or `facts` under --json.

    `results` says whether, without -o, the command has used standard output.
    """
    output = None if args.output == "-" else args.output
    if args.json:
        stream = sys.stderr if results and not output else sys.stdout
        print(json.dumps({**facts, "output": output}), file=stream)
    elif not args.quiet:
        print(*lines, *([f"Wrote {output}"] if output else []), sep="\n", file=sys.stderr)


def load_recommender(path: str) -> Any:
    from ..persistence.storage import load
    from ..ratings.recommender import Recommender

    model = load(path)
    if not isinstance(model, Recommender):
        raise ValueError(f"{path} holds a {type(model).__name__}, not a model that `fit` made")
    return model
