"""`fastsoftimpute explain`."""

from argparse import ArgumentParser, Namespace

from .. import recommending
from ..steps import check_outputs, load_recommender

HELP = "list the items of a user's history that add most to an item's score"
EXAMPLES = """\
The columns are rank, item and score, which is what that item adds.

examples:
  fastsoftimpute explain model.fsi --user 42 --item 17 -n 3
"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--user", required=True, metavar="ID")
    parser.add_argument("--item", required=True, metavar="ID")
    recommending.add_order(parser)
    recommending.add_lists(parser, narrowing=False)


def run(args: Namespace) -> None:
    check_outputs(args, [args.model])
    model = load_recommender(args.model)
    (user,), _ = recommending.known_ids(model, "user", [args.user], None)
    (item,), _ = recommending.known_ids(model, "item", [args.item], None)
    recommending.write_lists(args, model.explain(user, item, args.n, args.by), None, "item")
