"""`fastsoftimpute predict`."""

from argparse import ArgumentParser, Namespace

from .. import arguments
from ..steps import check_outputs, load_recommender, summarise

HELP = "predict the ratings or the scores of (user, item) pairs"
EXAMPLES = """\
The rows come back in order, with a last column "prediction".

examples:
  fastsoftimpute predict model.fsi pairs.csv -o predictions.csv
  fastsoftimpute predict model.fsi test.parquet --columns buyer,sku
"""


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a file that `fit` wrote")
    add("pairs", metavar="PAIRS", help="in any format that `fit` reads; - for standard input")
    arguments.add_output(parser)
    add("--columns", type=arguments.names, metavar="USER,ITEM", help="by name or number")
    arguments.add_threads(parser)
    arguments.add_summary(parser)
    arguments.add_reading(parser)


def run(args: Namespace) -> None:
    check_outputs(args, [args.model, args.pairs])
    import warnings

    from ...core.ids import typed_like
    from ...files.rating_rows import read_pairs
    from ...files.wording import counted
    from ...files.writing import Destination

    Destination.of(args.output)
    model = load_recommender(args.model).set_params(n_threads=args.threads)

    def is_known(user: str, item: str) -> bool:
        return bool(
            model.knows(users=typed_like(model.users_, [user]))[0]
            or model.knows(items=typed_like(model.items_, [item]))[0]
        )

    options = arguments.reading(args)
    pairs = read_pairs(
        args.pairs, columns=args.columns, text_ids=True, is_known=is_known, **options
    )
    users = pairs.users._replace(labels=typed_like(model.users_, pairs.users.labels))
    items = pairs.items._replace(labels=typed_like(model.items_, pairs.items.labels))
    pairs.write(args.output, model.predict(users, items))

    size = len(users.codes)
    unknown = {
        "user": size - int(model.knows(users=users).sum()),
        "item": size - int(model.knows(items=items).sum()),
    }
    columns = dict(zip(unknown, pairs.columns, strict=True))
    lines = [
        f"Read {args.pairs}: {counted(size, 'pair')} ({', '.join(pairs.notes)})",
        "Columns: " + ", ".join(f"{part} = {name}" for part, name in columns.items()),
    ]
    for part, count in unknown.items():
        if count == size:
            problem = f"the model knows no {part} in {columns[part]}; check --columns USER,ITEM"
            warnings.warn(problem, stacklevel=1)
        if count:
            lines.append(f"{counted(count, 'pair')} with an unknown {part}, predicted without it")
    facts = {"input": args.pairs, "notes": pairs.notes, "columns": columns, "pairs": size}
    summarise(args, lines, {**facts, **{f"unknown_{x}s": n for x, n in unknown.items()}})
