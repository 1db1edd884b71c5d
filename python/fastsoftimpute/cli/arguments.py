"""Options that several commands share."""

import csv
import math
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Callable
from typing import Any


def names(text: str) -> list[str]:
    """Split a list of columns at commas; a name that has one goes in double quotes."""
    return next(csv.reader([text], skipinitialspace=True))


def at_least(least: int) -> Callable[[str], int]:
    def count(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise ArgumentTypeError(f"expected a whole number of at least {least}, not {text!r}")
        return int(text)

    return count


def add_output(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help="a .csv, .tsv, .csv.gz, .parquet or .xlsx file (default: CSV on standard output)",
    )


def add_reading(parser: ArgumentParser) -> None:
    add = parser.add_argument_group(
        "reading (for files that do not speak for themselves)"
    ).add_argument
    add("--separator", type=_separator, metavar="TEXT", help="between cells; also 'tab' or 'space'")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")
    add("--header", action=BooleanOptionalAction, help="whether the first row names the columns")
    add("--skip", type=at_least(0), default=0, metavar="N", help="ignore the first N lines")
    add(
        "--gap",
        dest="gaps",
        action="append",
        default=[],
        metavar="TEXT",
        help="one more way in which a missing number is written, such as --gap=-999",
    )
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    add("--encoding", metavar="NAME", help="if not UTF-8, UTF-16 or Windows-1252; say, shift_jis")


def reading(args: Namespace) -> dict[str, Any]:
    """Return the readers' keywords."""
    keys = "separator", "decimal", "header", "skip", "gaps", "sheet", "encoding"
    return {key: getattr(args, key) for key in keys} | {"n_threads": getattr(args, "threads", None)}


def add_threads(parser: Any) -> None:
    """Add --threads to a parser, or to a group of its options."""
    parser.add_argument("--threads", type=at_least(1), metavar="N", help="default: all available")


def add_model(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("model")
    add = group.add_argument
    add(
        "--lam",
        type=_lam,
        default="auto",
        metavar="L",
        help="the penalty (default: by held-out error)",
    )
    add("--method", choices=["auto", "soft", "unshrunk", "hard"], help="the kind of estimate")
    add("--rank-max", type=at_least(0), metavar="R", help="a bound on the rank")
    add("--seed", type=at_least(0), metavar="N", help="for the choice of held-out cells")
    add_threads(group)
    add("--plot", metavar="FILE", help="draw the error along the path of lambda (.png, .svg, .pdf)")


def model(args: Namespace) -> dict[str, Any]:
    """Return an estimator's keywords, for the options that were given."""
    given = {
        "lam": args.lam,
        "method": args.method,
        "rank_max": args.rank_max,
        "random_state": args.seed,
        "n_threads": args.threads,
        "progress": False if args.quiet else None,
    }
    return {key: value for key, value in given.items() if value is not None}


def add_summary(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--json",
        action="store_true",
        help="print the summary as JSON: on standard output, unless the result goes there",
    )
    parser.add_argument("-q", "--quiet", action="store_true", help="no progress bar and no summary")


def _separator(text: str) -> str:
    return {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}.get(text, text)


def _lam(text: str) -> float | str:
    try:
        if text == "auto" or 0 < float(text) < math.inf:
            return text if text == "auto" else float(text)
    except ValueError:
        pass
    raise ArgumentTypeError(f"expected a number above 0 or 'auto', not {text!r}")
