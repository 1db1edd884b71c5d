"""`fastsoftimpute fit`."""

import warnings
from argparse import ArgumentParser, Namespace
from typing import Any

from .. import arguments, job, recommending
from ..steps import check_outputs, save_plot, silence_baseline_warning, summarise

HELP = "fit a recommender to rows of user, item and, if there is one, rating"
EXAMPLES = """\
examples:
  fastsoftimpute fit ratings.csv -o model.fsi
  fastsoftimpute fit plays.csv --feedback implicit --item-features artists.csv -o model.fsi
  fastsoftimpute fit 2023.parquet 2024.parquet --columns buyer,sku,stars -o model.fsi
  fastsoftimpute fit training_set/ -o netflix.fsi --plot path.png
  mpiexec -n 8 fastsoftimpute fit --mpi parts/ --checkpoint saved --resume -o model.fsi
"""


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "ratings",
        nargs="+",
        metavar="EVENTS",
        help="files, or folders of them; - for standard input",
    )
    add("-o", "--output", metavar="MODEL", help="the model file (default: only report the error)")
    arguments.add_summary(parser)
    recommending.add_settings(parser)
    recommending.add_events(parser)
    arguments.add_reading(parser)
    job.add_arguments(parser)


def run(args: Namespace) -> None:
    with job.communicator(args) as comm:
        _fit(args, comm)


def _fit(args: Namespace, comm: Any) -> None:
    from ...distributed.collective import gather, is_first, together
    from ...files.reading import list_files
    from ...files.wording import counted, listed

    if args.output == "-":
        raise ValueError("a model cannot go to standard output; give -o a file's name")
    with together(comm):
        files = list_files(args.ratings)
        if is_first(comm):
            check_outputs(args, [*files, *recommending.feature_files(args)])
    events = job.read_share(files, comm, **recommending.reading(args))
    frames = recommending.features(args, events.users.labels, events.items.labels)
    silence_baseline_warning(args)
    model = recommending.recommender(args, events, comm)
    with recommending.naming_options(events):
        resuming = {"checkpoint": args.checkpoint, "resume": args.resume}
        model.fit(*events, times=events.times, **frames, **resuming)
    if args.output:
        model.save(args.output)
    shares = gather(comm, (len(events.users.codes), len(model.users_)))
    with together(comm):
        if args.plot and model.path_ is None:  # which only the fit could tell
            warnings.warn("there was no path of lambda, so --plot drew nothing", stacklevel=1)
        elif is_first(comm):
            save_plot(model, args.plot)
    if not is_first(comm):
        return

    n_events, n_users = map(sum, zip(*shares, strict=True))
    noun = "rating" if model.feedback_ == "explicit" else "choice"
    sizes = {noun: n_events, "user": n_users, "item": len(model.items_)}
    lines = [
        f"Read {listed(args.ratings)}: {', '.join(counted(n, x) for x, n in sizes.items())} "
        f"({', '.join(events.notes)})",
        *events.describe(),
        str(model.report_),
    ]
    if not args.output:
        lines.append("The model was not saved: give -o MODEL.")
    columns = dict(zip(("user", "item", "rating"), events.columns, strict=False))
    facts = {"input": args.ratings, "notes": events.notes, "columns": columns}
    counts = {"feedback": model.feedback_} | {f"{x}s": size for x, size in sizes.items()}
    summarise(args, lines, {**facts, **counts, **model.report_.to_dict()}, results=False)
