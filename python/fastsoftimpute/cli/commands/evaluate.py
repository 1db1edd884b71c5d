"""`fastsoftimpute evaluate`."""

import json
import sys
from argparse import ArgumentParser, Namespace
from typing import Any

from .. import arguments, recommending
from ..steps import load_recommender, silence_baseline_warning

HELP = "score a recommender on events that it has not seen, beside baselines"
EXAMPLES = """\
Without a model, one is fitted to the earliest 80% of the events, or to a random 80% if they have no
times, and tested on the rest.

examples:
  fastsoftimpute evaluate model.fsi next_week.csv -n 20
  fastsoftimpute evaluate clicks.csv --item-features items.csv --json
"""


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", nargs="?", metavar="MODEL", help="a file that `fit` wrote")
    add("events", metavar="TEST", help="a file or folder that `fit` could read")
    add("-n", type=arguments.at_least(1), default=10, help="items in each list (default: 10)")
    add("--liked", type=float, metavar="RATING", help="the least that is a hit (default: median)")
    recommending.add_order(parser)
    arguments.add_summary(parser)
    recommending.add_settings(parser)
    recommending.add_events(parser)
    arguments.add_reading(parser)


def run(args: Namespace) -> None:
    from ...files.rating_rows import read_ratings
    from ...ratings.evaluation import evaluate

    if args.plot:
        raise ValueError("--plot is for `fit` and `info`")
    shaping = arguments.model(args).keys() - {"lam", "n_threads", "progress"}
    given = shaping or recommending.feature_files(args) or {args.lam, args.feedback} != {"auto"}
    if args.model and given:
        raise ValueError(
            "the model is already fitted; leave out MODEL to fit one with these options"
        )
    model = args.model and load_recommender(args.model)
    events = read_ratings(args.events, text_ids=bool(model), **recommending.reading(args))
    if model:
        model.set_params(n_threads=args.threads)
        if args.duplicates != "error":
            model.set_params(duplicates=args.duplicates)
        columns, frames = recommending.columns_for(model, events), {}
    else:
        silence_baseline_warning(args)
        model, columns = recommending.recommender(args, events), tuple(events)
        frames = recommending.features(args, events.users.labels, events.items.labels)
    with recommending.naming_options(events):
        options: dict[str, Any] = {
            "n": args.n,
            "by": args.by,
            "liked": args.liked,
            "times": events.times,
        }
        scores = evaluate(model, *columns, **options | frames)
    if not (args.quiet or args.json):
        print(
            f"Read {args.events} ({', '.join(events.notes)})",
            events.describe()[0],
            sep="\n",
            file=sys.stderr,
        )
    print(json.dumps(scores.to_dict()) if args.json else scores)
