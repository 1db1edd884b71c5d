"""`fastsoftimpute effect`."""

import json
import sys
from argparse import ArgumentParser, Namespace

from .. import arguments
from ..steps import check_outputs, save_plot

HELP = "estimate the effect of a treatment on a panel, with an interval"
EXAMPLES = """\
examples:
  fastsoftimpute effect smoking.csv --unit state --time year --outcome sales --treatment taxed
  fastsoftimpute effect shops.xlsx --unit shop --time week --outcome revenue --treatment open \\
      --covariates price,rain --plot effect.png -o effects.csv --table by_unit
"""
_ROLES = {
    "unit": "names each row's unit",
    "time": "holds the period: a number, a date, or text such as 2020Q1",
    "outcome": "holds what the treatment may have changed",
    "treatment": "is 1 while a unit is treated, and otherwise 0",
}


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("panel", metavar="PANEL", help="a file with a row for each unit and period; - for stdin")
    for role, meaning in _ROLES.items():
        add(f"--{role}", default=role, metavar="COLUMN", help=f"{meaning} (default: {role})")
    add(
        "--covariates",
        type=arguments.names,
        default=[],
        metavar="A,B,...",
        help="columns of numbers that vary over time",
    )
    add(
        "--method",
        choices=["auto", "nuclear"],
        default="auto",
        help="an average of models (the default), or the estimator of Athey et al.",
    )
    add("--lam", dest="penalty", type=float, metavar="L", help="the penalty of --method nuclear")
    add("--level", type=float, default=0.95, help="the coverage of the intervals (default: 0.95)")
    add("--seed", type=arguments.at_least(0), default=0, metavar="N", help="for the folds")
    arguments.add_threads(parser)
    add("--plot", metavar="FILE", help="draw the paths and the event study (.png, .svg, .pdf)")
    add("-o", "--output", metavar="FILE", help="write a table to this file; - for standard output")
    add(
        "--table",
        choices=["counterfactual", "by_period", "by_unit"],
        help="the table that -o writes (default: counterfactual)",
    )
    arguments.add_summary(parser)
    arguments.add_reading(parser)


def run(args: Namespace) -> None:
    check_outputs(args, [args.panel])
    from ...files.columns import read_columns
    from ...files.writing import Destination
    from ...panel.effect import panel_effect
    from ...panel.plots import plot_effect

    destination = Destination.of(args.output) if args.output or args.table else None
    names = [*(getattr(args, role) for role in _ROLES), *args.covariates]
    cells, _ = read_columns(args.panel, names, ids=names[:2], **arguments.reading(args))
    unit, time, outcome, treatment, *covariates = cells.column_names
    result = panel_effect(
        cells,
        unit,
        time,
        outcome,
        treatment,
        covariates,
        args.method,
        args.level,
        lam=args.penalty,
        random_state=args.seed,
        n_threads=args.threads,
    )
    if destination:
        destination.write(getattr(result, args.table or "counterfactual"))
    save_plot(result, args.plot, draw=plot_effect)

    # The summary is the answer, so it goes to standard output unless a table has gone there.
    stream = sys.stderr if destination and args.output in (None, "-") else sys.stdout
    if args.json:
        print(json.dumps(result.to_dict()), file=stream)
    elif not args.quiet:
        print(result, file=stream)
