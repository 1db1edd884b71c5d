"""`fastsoftimpute update`."""

import warnings
from argparse import ArgumentParser, Namespace
from typing import Any

from .. import arguments, recommending
from ..steps import check_outputs, load_recommender, summarise

HELP = "add events, users and items to a saved recommender, or remove users"
EXAMPLES = """\
The users who have events are solved again, and new users and items are added. The items that the
model has do not change until the next `fit`. The output may be the model's own file.

examples:
  fastsoftimpute update model.fsi today.csv -o model.fsi
  fastsoftimpute update model.fsi --item-features new_items.csv -o model.fsi
  fastsoftimpute update model.fsi --remove-user 42 -o model.fsi
"""


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a file that `fit` wrote")
    add("events", nargs="*", metavar="EVENTS", help="files or folders that `fit` could read")
    add("-o", "--output", required=True, metavar="MODEL", help="the file to write")
    add("--replace", action="store_true", help="the events are their users' whole histories")
    add("--remove-user", action="append", metavar="ID", help="a user to forget; may be repeated")
    arguments.add_threads(parser)
    arguments.add_summary(parser)
    recommending.add_events(parser)
    arguments.add_reading(parser)


def run(args: Namespace) -> None:
    inputs = [*args.events, *recommending.feature_files(args)]
    if not (inputs or args.remove_user):
        raise ValueError("there is nothing to do; give events, features or --remove-user")
    if args.output == "-":
        raise ValueError("a model cannot go to standard output; give -o a file's name")
    check_outputs(args, inputs)
    model = load_recommender(args.model).set_params(n_threads=args.threads)
    before = {"users": len(model.users_), "items": len(model.items_)}
    lines = _add(args, model)
    if args.remove_user:
        users, _ = recommending.known_ids(model, "user", args.remove_user, None)
        model.remove_users(users)
    model.save(args.output)
    after = {"users": len(model.users_), "items": len(model.items_)}
    lines += [f"{name.capitalize()}: {after[name]:,} (were {before[name]:,})" for name in after]
    summarise(args, lines, after, results=False)


def _add(args: Namespace, model: Any) -> list[str]:
    """Update the users first, so that new ones count towards the new items."""
    from ...files.rating_rows import read_ratings
    from ...files.wording import counted, listed

    frames = recommending.features(args, model.users_, model.items_)
    events, new, lines = {}, {}, []
    if args.events:
        read = read_ratings(args.events, text_ids=True, **recommending.reading(args))
        users, items, values = recommending.columns_for(model, read)
        events = {"users": users, "items": items, "ratings": values, "times": read.times}
        if (rest := ~model.knows(items=items)).any():
            new = {name: _picked(column, rest) for name, column in events.items()}
        size = counted(len(rest), "event")
        lines = [f"Read {listed(args.events)}: {size} ({', '.join(read.notes)})", *read.describe()]
    with warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", "The model knows none of the items|The model's items have"
        )
        if events or args.user_features:
            model.update_users(
                **events, replace=args.replace, user_features=frames.get("user_features")
            )
    if new or args.item_features:
        model.add_items(**new, item_features=frames.get("item_features"))
    return lines


def _picked(column: Any, keep: Any) -> Any:
    if isinstance(column, tuple):  # codes and labels
        return column[1][column[0][keep]]
    return None if column is None else column[keep]
