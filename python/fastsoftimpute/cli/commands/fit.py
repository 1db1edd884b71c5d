"""`fastsoftimpute fit`."""

from argparse import ArgumentParser, Namespace
from typing import Any

from .. import arguments, job
from ..steps import check_outputs, save_plot, silence_baseline_warning, summarise

HELP = "fit a recommender to (user, item, rating) rows"
EXAMPLES = """\
examples:
  fastsoftimpute fit ratings.csv -o model.fsi
  fastsoftimpute fit 2023.parquet 2024.parquet --columns buyer,sku,stars -o model.fsi
  fastsoftimpute fit training_set/ -o netflix.fsi --plot path.png
  mpiexec -n 8 fastsoftimpute fit --mpi parts/ --checkpoint saved --resume -o model.fsi
"""


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "ratings",
        nargs="+",
        metavar="RATINGS",
        help="files, or folders of them; - for standard input",
    )
    add("-o", "--output", metavar="MODEL", help="the model file (default: only report the error)")
    add("--columns", type=arguments.names, metavar="USER,ITEM,RATING", help="by name or number")
    add(
        "--duplicates",
        choices=["error", "mean", "last"],
        default="error",
        help="what to do if a user rates an item twice (default: error)",
    )
    arguments.add_summary(parser)
    arguments.add_model(parser)
    arguments.add_reading(parser)
    job.add_arguments(parser)


def run(args: Namespace) -> None:
    with job.communicator(args) as comm:
        _fit(args, comm)


def _fit(args: Namespace, comm: Any) -> None:
    from ...distributed.collective import gather, is_first, together
    from ...files.ratings import list_files
    from ...files.sheet import counted, listed
    from ...ratings.events import RepeatedRating
    from ...ratings.recommender import Recommender

    if args.output == "-":
        raise ValueError("a model cannot go to standard output; give -o a file's name")
    with together(comm):
        files = list_files(args.ratings)
        if is_first(comm):
            check_outputs(args, files)
    ratings = job.read_share(files, comm, columns=args.columns, **arguments.reading(args))
    silence_baseline_warning(args)
    model = Recommender(duplicates=args.duplicates, comm=comm, **arguments.model(args))
    try:
        model.fit(
            ratings.users,
            ratings.items,
            ratings.values,
            checkpoint=args.checkpoint,
            resume=args.resume,
        )
    except RepeatedRating as error:
        raise ValueError(
            f"user {error.user} rates item {error.item} more than once (the columns read were "
            f"{listed(ratings.columns)}); give --duplicates mean or --duplicates last"
        ) from None
    if args.output:
        model.save(args.output)
    shares = gather(comm, (len(ratings.values), len(model.users_)))
    with together(comm):
        if is_first(comm):
            save_plot(model, args.plot)
    if not is_first(comm):
        return

    n_ratings, n_users = map(sum, zip(*shares, strict=True))
    sizes = {"rating": n_ratings, "user": n_users, "item": len(model.items_)}
    columns = dict(zip(("user", "item", "rating"), ratings.columns, strict=True))
    lines = [
        f"Read {listed(args.ratings)}: {', '.join(counted(n, x) for x, n in sizes.items())} "
        f"({', '.join(ratings.notes)})",
        "Columns: " + ", ".join(f"{part} = {name}" for part, name in columns.items()),
        str(model.report_),
    ]
    if not args.output:
        lines.append("The model was not saved: give -o MODEL.")
    facts = {"input": args.ratings, "notes": ratings.notes, "columns": columns}
    counts = {f"{noun}s": size for noun, size in sizes.items()}
    summarise(args, lines, {**facts, **counts, **model.report_.to_dict()}, results=False)
