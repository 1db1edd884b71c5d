"""`fastsoftimpute recommend`."""

from argparse import ArgumentParser, Namespace

from .. import arguments
from ..steps import check_outputs, load_recommender, summarise

HELP = "list the best items that users have not rated"
EXAMPLES = """\
The columns are user, rank, item and score.

examples:
  fastsoftimpute recommend model.fsi --user 42 -n 5
  fastsoftimpute recommend model.fsi --user ann --user bob --min-ratings 20
  fastsoftimpute recommend model.fsi -o top10.parquet        (for every user)
"""


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a file that `fit` wrote")
    add("--user", action="append", metavar="ID", help="may be repeated (default: every user)")
    add("-n", type=arguments.at_least(1), default=10, help="items for each user (default: 10)")
    add("--min-ratings", type=arguments.at_least(0), metavar="N", help="leave out items with fewer")
    arguments.add_output(parser)
    arguments.add_summary(parser)


def run(args: Namespace) -> None:
    check_outputs(args, [args.model])
    import warnings

    import numpy as np
    import pyarrow as pa

    from ...files.ids import id_column, typed_like
    from ...files.sheet import counted, listed
    from ...files.writing import Destination

    destination = Destination.of(args.output)
    model = load_recommender(args.model)
    users = shown = model.users_
    if args.user is not None:
        users = typed_like(model.users_, args.user)
        known = model.knows(users=users)
        shown = users if known.all() else np.array(args.user, dtype=object)
        if not known.all():
            warnings.warn(
                f"the model does not know the user {listed(list(shown[~known]))}, who gets the "
                f"items that are best on average (its ids look like {model.users_[0]})",
                stacklevel=1,
            )
    limits = {} if args.min_ratings is None else {"min_ratings": args.min_ratings}
    items, scores = model.recommend(users, args.n, **limits)
    rows, ranks = np.nonzero(~np.isnan(scores))
    columns = {
        "user": id_column(shown).take(rows),
        "rank": ranks + 1,
        "item": id_column(items[rows, ranks]),
        "score": scores[rows, ranks],
    }
    destination.write(pa.table(columns))
    lines = [f"{counted(len(rows), 'recommendation')} for {counted(len(users), 'user')}"]
    summarise(args, lines, {"users": len(users), "recommendations": len(rows)})
