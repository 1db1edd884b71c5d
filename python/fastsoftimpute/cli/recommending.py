"""What the recommender's commands share: their options, ids from text, and tables of lists."""

import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from . import arguments
from .steps import summarise

if TYPE_CHECKING:
    from ..core.ids import Labels
    from ..files.rating_rows import Ratings


def add_events(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("events").add_argument
    add("--columns", type=arguments.names, metavar="USER,ITEM[,RATING]", help="by name or number")
    add("--time", metavar="COLUMN", help="when each event happened (default: found if there)")
    add("--user-features", metavar="FILE", help="a table whose first column is the user's id")
    add("--item-features", metavar="FILE", help="a table whose first column is the item's id")


def add_settings(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--feedback",
        choices=["auto", "explicit", "implicit"],
        default="auto",
        help="explicit: ratings; implicit: choices, or counts of them (default: by the columns)",
    )
    parser.add_argument(
        "--duplicates",
        choices=["error", "mean", "last"],
        default="error",
        help="what to do if a user rates an item twice (default: error; choices add up)",
    )
    arguments.add_model(parser)


def add_order(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--by",
        choices=["auto", "rating"],
        default="auto",
        help="rating: by the predicted rating alone (default: by what is chosen and liked)",
    )


def add_lists(parser: ArgumentParser, narrowing: bool = True) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a file that `fit` wrote")
    add("-n", type=arguments.at_least(1), default=10, help="items in each list (default: 10)")
    if narrowing:
        add(
            "--exclude", action="append", metavar="ID", help="an item to leave out; may be repeated"
        )
        add("--among", action="append", metavar="ID", help="choose from these; may be repeated")
        add("--min-ratings", type=arguments.at_least(0), metavar="N", help="leave out rarer items")
        arguments.add_threads(parser)
    arguments.add_output(parser)
    arguments.add_summary(parser)


def reading(args: Namespace) -> dict[str, Any]:
    """Return the keywords of `read_ratings`."""
    return {"columns": args.columns, "time": args.time, **arguments.reading(args)}


def feature_files(args: Namespace) -> list[str]:
    return [path for path in (args.user_features, args.item_features) if path]


def recommender(args: Namespace, events: "Ratings", comm: Any = None) -> Any:
    """Return the model that the options ask for. A column named as counts holds no ratings."""
    from ..ratings.recommender import Recommender

    feedback: Any = "implicit" if args.feedback == "auto" and events.are_counts else args.feedback
    settings = arguments.model(args)
    return Recommender(feedback=feedback, duplicates=args.duplicates, comm=comm, **settings)


def features(args: Namespace, users: "Labels", items: "Labels") -> dict[str, Any]:
    """Return the feature files as keywords, with their ids typed as these are."""
    from ..files.columns import read_columns

    frames = {}
    for name, known in ("user_features", users), ("item_features", items):
        if path := getattr(args, name):
            options = {"encoding": args.encoding, "n_threads": args.threads}
            table, _ = read_columns(path, ids=[1], text_ids=True, **options)
            columns = frames[name] = table.to_pydict()
            if None in (ids := columns[key := table.column_names[0]]):
                raise ValueError(f"{path} has a row with no id in its first column")
            columns[key] = typed(known, ids)
    return frames


def typed(known: "Labels", texts: Any) -> "Labels":
    """Do as `typed_like`, but keep new ids apart: one that is no integer stays text."""
    import numpy as np

    from ..core.ids import typed_like

    ids = typed_like(known, texts)
    if ids.dtype == object:
        return ids
    pairs = zip(ids.tolist(), texts, strict=True)
    return np.array([x if str(x) == text else text for x, text in pairs], object)


def columns_for(model: Any, events: "Ratings") -> tuple[Any, Any, Any]:
    """Return the users, items and values of events that were read with `text_ids`."""
    users = events.users._replace(labels=typed(model.users_, events.users.labels))
    items = events.items._replace(labels=typed(model.items_, events.items.labels))
    return users, items, events.values


@contextmanager
def naming_options(events: "Ratings") -> Iterator[None]:
    """Say what to do about a repeated rating in the command line's terms."""
    from ..files.wording import listed
    from ..ratings.events import RepeatedRating

    try:
        yield
    except RepeatedRating as error:
        raise ValueError(
            f"user {error.user} rates item {error.item} more than once (the columns read were "
            f"{listed(events.columns)}); give --duplicates mean or --duplicates last, or "
            "--feedback implicit if the values are counts"
        ) from None


def narrowing(args: Namespace, model: Any) -> dict[str, Any]:
    """Return the keywords that say which items may be listed."""
    keywords = {"min_ratings": args.min_ratings}
    for name in "exclude", "among":
        if texts := getattr(args, name):
            keywords[name], _ = known_ids(model, "item", texts, f"so --{name} ignores it")
    return keywords


def known_ids(
    model: Any, noun: str, texts: list[str] | None, otherwise: str | None
) -> tuple["Labels", "Labels"]:
    """Return the ids of the users or items written so, by default all, and those ids as shown.

    One that the model lacks is an error, or a warning that says what happens `otherwise`.
    """
    import numpy as np

    from ..core.ids import typed_like
    from ..files.wording import listed

    own = getattr(model, f"{noun}s_")
    ids = own if texts is None else typed_like(own, texts)
    if texts is None or (known := model.knows(**{f"{noun}s": ids})).all():
        return ids, ids
    shown = np.array(texts, object)
    problem = f"the model does not know the {noun} {listed(shown[~known].tolist())}"
    example = f" (its ids look like {own[0]})" if len(own) else ""
    if otherwise is None:
        raise ValueError(problem + example)
    warnings.warn(f"{problem}, {otherwise}{example}", stacklevel=1)
    return ids, shown


def write_lists(args: Namespace, found: Any, owners: tuple[str, Any] | None, noun: str) -> None:
    """Write a row for each listed item. `owners` names and gives the id that each list is for."""
    import numpy as np

    from ..files.wording import counted
    from ..files.writing import Destination

    items, scores = map(np.atleast_2d, found)
    rows, ranks = np.nonzero(~np.isnan(scores))
    columns = {
        "rank": ranks + 1,
        "item": items[rows, ranks],
        "score": scores[rows, ranks],
    }
    line, facts = counted(len(rows), noun), {f"{noun.replace(' ', '_')}s": len(rows)}
    if owners is not None:
        name, ids = owners
        columns = {name: ids[rows]} | columns
        kind = "user" if name == "user" else "item"
        line, facts = f"{line} for {counted(len(ids), kind)}", {f"{kind}s": len(ids)} | facts
    Destination.of(args.output).write(columns)
    summarise(args, [line], facts)
