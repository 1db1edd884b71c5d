"""`fastsoftimpute impute`."""

import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import replace
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from .. import arguments
from ..steps import check_outputs, save_plot, silence_baseline_warning, summarise

if TYPE_CHECKING:
    from ...files.table import Table
    from ...tables.model import TableModel

HELP = "fill the gaps in a table's numbers and categories"
EXAMPLES = """\
examples:
  fastsoftimpute impute penguins.csv -o filled.csv --save imputer.fsi
  fastsoftimpute impute new.csv --model imputer.fsi -o filled.csv
  fastsoftimpute impute survey.xlsx --sheet 2024 --keep wave,site --gap=-99 -o filled.xlsx
  fastsoftimpute impute survey.csv --draws 20 -o draws.csv
  fastsoftimpute impute soil.csv --below lead=0.2 --below zinc=min -o filled.csv
"""
# These say how to fit, which a saved imputer has behind it.
_FITTING = "method", "rank_max", "columns", "below", "fill_empty", "save"


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "table",
        metavar="TABLE",
        help="delimited text, Parquet, a workbook or MatrixMarket; - for standard input",
    )
    arguments.add_output(parser)
    add(
        "--columns",
        type=arguments.names,
        metavar="A,B,...",
        help="model only these, by name or number",
    )
    add(
        "--keep",
        type=arguments.names,
        default=[],
        metavar="A,B,...",
        help="pass these through as they are",
    )
    add(
        "--below",
        type=_limit,
        action="append",
        metavar="COLUMN=LIMIT",
        help="its gaps lie under a detection limit: a number, or min for its least value; "
        "a limit alone holds for every column",
    )
    add("--fill-empty", type=float, metavar="X", help="for columns with too little to go on")
    add(
        "--draws",
        type=arguments.at_least(1),
        metavar="M",
        help="write M random completions for multiple imputation, as one long table",
    )
    add("--model", metavar="SAVED", help="fill with this saved imputer, and fit none")
    add("--save", metavar="MODEL", help="also save the fitted SoftImputer")
    arguments.add_summary(parser)
    arguments.add_model(parser)
    arguments.add_reading(parser)


def run(args: Namespace) -> None:
    check_outputs(args, [args.table, *filter(None, [args.model])])
    from ...files.table import read_table
    from ...tables import draws, frames
    from ...tables.model import TableModel
    from ...tables.settings import Settings

    model = _load(args) if args.model else None
    file = read_table(args.table, columns=args.columns, keep=args.keep, **arguments.reading(args))
    file.destination(args.output)
    table = frames.read_table(_columns_for(model, file, args) if model else file.frame)
    stated, below = _limits(args.below or [], file)
    options = {**arguments.model(args), "below": below or None, "fill_empty": args.fill_empty}
    settings = Settings(**options)
    if model is None:
        silence_baseline_warning(args)
        model = TableModel.of(table, settings, judge_numbers=False)
    limits = model.limits(table, below)
    stated = {str(table.name(j)): float(x[0]) for j, x in model.below.items()} | stated
    if args.draws:
        results = draws.sample(model, table, limits, args.draws, settings.seed, args.threads)
        file.write_draws(args.output, results, stated)
    else:
        results = [model.fill(table, limits, args.threads)]
        file.write(args.output, results[0], stated)
    if args.save:
        from ...tables.imputer import SoftImputer

        SoftImputer(**options)._adopt(model).save(args.save)
    save_plot(SimpleNamespace(path_=model.path, report_=model.report), args.plot)
    _summarise(args, file, model, results[0])


def _limit(text: str) -> tuple[str | None, float | str]:
    name, equals, limit = text.rpartition("=")
    try:
        if limit == "min" or math.isfinite(float(limit)):
            return name if equals else None, limit if limit == "min" else float(limit)
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is not COLUMN=NUMBER or COLUMN=min")


def _limits(
    given: list[tuple[str | None, Any]], file: "Table"
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the limits of --below by column, and those together with the cells' own."""
    import numpy as np

    gaps, stated = np.isnan(file.values), dict[str, Any]()
    partly = np.compress(gaps.any(axis=0) & ~gaps.all(axis=0), file.columns).tolist()
    for name, limit in given:
        if name is not None and name not in file.columns:
            raise ValueError(f"--below names {name!r}, which is not among the columns of numbers")
        stated |= dict.fromkeys(partly if name is None else [name], limit)
    below = dict(stated)
    for name, own in file.limits.items():
        limit = stated.get(name, np.nan)
        if limit == "min":
            limit = np.fmin.reduce(file.values[:, file.columns.index(name)])
        below[name] = np.where(np.isnan(own), limit, own)
    return stated, below


def _load(args: Namespace) -> "TableModel":
    from ...persistence.storage import load
    from ...tables.imputer import SoftImputer

    given = [x for x in _FITTING if getattr(args, x) is not None] + ["lam"] * (args.lam != "auto")
    if given:
        raise ValueError(
            f"--{given[0].replace('_', '-')} is for a fit, and with --model there is none"
        )
    imputer = load(args.model)
    if not isinstance(imputer, SoftImputer):
        raise ValueError(f"{args.model} holds a {type(imputer).__name__}, not an imputer")
    return imputer._model


def _columns_for(model: "TableModel", file: "Table", args: Namespace) -> Any:
    """Return the file's columns that the model knows, in its order. The others pass through."""
    import pyarrow as pa

    from ...tables.frames import listing

    encoding = model.encoding
    names = file.columns if encoding.names is None else list(map(str, encoding.names))
    if len(names) != len(encoding.modelled):
        raise ValueError(
            f"{args.model} was fitted to {len(encoding.modelled)} columns without names, but "
            f"{args.table} has {len(names)} columns of numbers"
        )
    held = dict(zip(file.frame.column_names, file.frame.columns, strict=True))
    absent = [x for j, x in enumerate(names) if x not in held and encoding.modelled[j]]
    if lacking := [x for x in absent if x not in file.passed]:
        raise ValueError(f"{args.table} lacks columns that {args.model} needs: {listing(lacking)}")
    return pa.table([held.get(x, pa.nulls(len(file.values), "double")) for x in names], names)


def _summarise(args: Namespace, file: "Table", model: "TableModel", result: Any) -> None:
    from ...files.wording import counted, listed

    frame, rows = file.frame, len(file.values)
    before = dict(zip(frame.column_names, (x.null_count for x in frame.columns), strict=True))
    after = dict(zip(result.column_names, (x.null_count for x in result.columns), strict=True))
    passed = dict.fromkeys(before.keys() - after.keys(), "not in the model") | file.passed
    passed |= {str(name): kind for name, kind in model.report.passed_through.items()}
    labels = [x for x in file.names if x in passed]
    modelled = [x for x in file.names if x not in passed]
    gaps = sum(before[x] - after[x] for x in modelled)
    lines = [
        f"Read {args.table}: {counted(rows, 'row')} ({', '.join(file.notes)})",
        f"Modelled {counted(len(modelled), 'column')}: {listed(modelled, 12)}",
    ]
    if labels:
        shown = [
            f"{x} ({passed[x]}{f', {before[x]:,} empty' if before.get(x) else ''})" for x in labels
        ]
        lines.append(f"Passed through {counted(len(labels), 'column')}: {listed(shown, 20)}")
    done = f"Drew {counted(args.draws, 'value')} for each of" if args.draws else "Filled"
    lines.append(
        f"{done} {counted(gaps, 'gap')} ({gaps / max(rows * len(modelled), 1):.1%} of the cells)"
    )
    if args.model:
        lines.append(f"The report of {args.model}, on the table that it was fitted to:")
    lines.append(str(replace(model.report, passed_through={})))
    facts = {
        "input": args.table,
        "notes": file.notes,
        "rows": rows,
        "modelled": modelled,
        "filled": gaps,
    }
    summarise(args, lines, {**facts, **model.report.to_dict(), "passed_through": labels})
