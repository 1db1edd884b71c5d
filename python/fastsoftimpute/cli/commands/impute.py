"""`fastsoftimpute impute`."""

from argparse import ArgumentParser, Namespace

from .. import arguments
from ..steps import check_outputs, save_plot, silence_baseline_warning, summarise

HELP = "fill the gaps in a table's columns of numbers"
EXAMPLES = """\
examples:
  fastsoftimpute impute fertility.csv -o filled.csv
  fastsoftimpute impute survey.xlsx --sheet 2024 --keep wave,site --gap=-99 -o filled.xlsx
  fastsoftimpute impute sensors.parquet -o filled.parquet --plot path.png --json
"""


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
    add("--save", metavar="MODEL", help="also save the fitted SoftImputer")
    arguments.add_summary(parser)
    arguments.add_model(parser)
    arguments.add_reading(parser)


def run(args: Namespace) -> None:
    check_outputs(args, [args.table])
    import numpy as np

    from ...files.sheet import counted, is_blank, listed
    from ...files.table import read_table

    table = read_table(args.table, columns=args.columns, keep=args.keep, **arguments.reading(args))
    table.destination(args.output)
    from ...tables.imputer import SoftImputer

    silence_baseline_warning(args)
    imputer = SoftImputer(**arguments.model(args))
    table.write(args.output, imputer.fit_transform(table.values, feature_names=table.columns))
    if args.save:
        imputer.save(args.save)
    save_plot(imputer, args.plot)

    rows, gaps = len(table.values), int(np.isnan(table.values).sum())
    labels = table.labels.column_names
    unfilled = {x: n for x in labels if (n := int(is_blank(table.labels[x]).sum()))}
    lines = [
        f"Read {args.table}: {counted(rows, 'row')} ({', '.join(table.notes)})",
        f"Modelled {counted(len(table.columns), 'column')}: {listed(table.columns, 12)}",
    ]
    if labels:
        shown = [f"{x} ({unfilled[x]:,} empty)" if x in unfilled else x for x in labels]
        lines.append(f"Passed through {counted(len(labels), 'column')}: {listed(shown, 20)}")
    lines += [f"Filled {counted(gaps, 'gap')} ({gaps / table.values.size:.1%} of the cells)"]
    facts = {
        "input": args.table,
        "notes": table.notes,
        "rows": rows,
        "modelled": table.columns,
        "passed_through": labels,
        "filled": gaps,
    }
    summarise(args, [*lines, str(imputer.report_)], {**facts, **imputer.report_.to_dict()})
