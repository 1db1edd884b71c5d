"""`fastsoftimpute info`."""

import json
import math
from argparse import ArgumentParser, Namespace
from typing import Any

from ..steps import check_outputs, save_plot

HELP = "describe a saved model"
EXAMPLES = """\
examples:
  fastsoftimpute info model.fsi
  fastsoftimpute info model.fsi --json --plot path.png
"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file that `fit` or any `save` wrote")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--plot", metavar="FILE", help="draw the path of lambda (.png, .svg, .pdf)")
    parser.set_defaults(output=None, lam="auto")


def run(args: Namespace) -> None:
    check_outputs(args, [args.model])
    from ...persistence.storage import load

    model = load(args.model)
    save_plot(model, args.plot)
    facts = {"model": type(model).__name__, **_describe(model)}
    report = getattr(model, "report_", None)
    if args.json:
        print(json.dumps(facts | (report.to_dict() if report else {}) | {"model": facts["model"]}))
        return
    for key, value in facts.items():
        print(f"{key.replace('_', ' ').capitalize()}: {value}")
    if report:
        print(report)


def _describe(model: Any) -> dict[str, Any]:
    kind = type(model).__name__
    if kind == "Recommender":
        sizes = {"users": len(model.users_), "items": len(model.items_)}
        sizes["ratings" if model.feedback_ == "explicit" else "choices"] = int(model.n_ratings_)
        return {**sizes, "feedback": model.feedback_, "method": model.fit_.method}
    if kind == "SoftImputer":
        return {
            "rows": model.fit_.shape[0],
            "columns": model.n_features_in_,
            "method": model.method_,
        }
    if kind == "Path":
        return {"fits": len(model), "lams": [float(lam) for lam in model.lams]}
    numbers = {key: getattr(model, key) for key in ("lam", "rank", "objective", "gap")}
    return {
        "rows": model.shape[0],
        "columns": model.shape[1],
        "method": model.method,
        **{key: value for key, value in numbers.items() if not math.isnan(value)},
        "stop_reason": model.stop_reason,
    }
