"""`fastsoftimpute recommend`."""

from argparse import ArgumentParser, Namespace

from .. import recommending
from ..steps import check_outputs, load_recommender

HELP = "list the best items that users have not had"
EXAMPLES = """\
The columns are user, rank, item and score. A visitor's list has no column for the user.

examples:
  fastsoftimpute recommend model.fsi --user 42 -n 5
  fastsoftimpute recommend model.fsi --user ann --user bob --by rating --min-ratings 20
  fastsoftimpute recommend model.fsi --item 17 --item 230    (for a visitor who chose these)
  fastsoftimpute recommend model.fsi -o top10.parquet        (for every user)
"""


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--user", action="append", metavar="ID", help="may be repeated (default: every user)")
    add("--item", action="append", metavar="ID", help="chosen by a visitor; may be repeated")
    parser.add_argument("--rating", action="append", type=float, help="one for each --item")
    recommending.add_order(parser)
    recommending.add_lists(parser)


def run(args: Namespace) -> None:
    check_outputs(args, [args.model])
    from ...files.writing import Destination

    if args.rating and len(args.rating) != len(args.item or ()):
        raise ValueError("give one --rating for each --item")
    Destination.of(args.output)
    model = load_recommender(args.model).set_params(n_threads=args.threads)
    options = {"n": args.n, "by": args.by, **recommending.narrowing(args, model)}
    if args.item:
        items, _ = recommending.known_ids(model, "item", args.item, "which is ignored")
        found, owners = model.recommend_for(items, args.rating, **options), None
    else:
        otherwise = "who gets the items that are best on average"
        users, shown = recommending.known_ids(model, "user", args.user, otherwise)
        found, owners = model.recommend(users, **options), ("user", shown)
    recommending.write_lists(args, found, owners, "recommendation")
