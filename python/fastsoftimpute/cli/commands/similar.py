"""`fastsoftimpute similar`."""

from argparse import ArgumentParser, Namespace

from .. import recommending
from ..steps import check_outputs, load_recommender

HELP = "list the items that are most like an item"
EXAMPLES = """\
The columns are similar_to, rank, item and score, which is a cosine.

examples:
  fastsoftimpute similar model.fsi --item 17 -n 5
  fastsoftimpute similar model.fsi -o similar.parquet        (for every item)
"""


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--item", action="append", metavar="ID", help="may be repeated (default: every item)")
    recommending.add_lists(parser)


def run(args: Namespace) -> None:
    check_outputs(args, [args.model])
    from ...files.writing import Destination

    Destination.of(args.output)
    model = load_recommender(args.model).set_params(n_threads=args.threads)
    items, _ = recommending.known_ids(model, "item", args.item, None)
    found = model.similar_items(items, args.n, **recommending.narrowing(args, model))
    recommending.write_lists(args, found, ("similar_to", items), "similar item")
