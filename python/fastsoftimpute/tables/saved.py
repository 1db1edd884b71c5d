"""A fitted imputer as the plain dicts, lists and arrays that a model file holds."""

from dataclasses import fields
from typing import Any

import numpy as np

from ..methods.gaussian import Gaussian
from .blend import Blend
from .boosting import Boosted, Forest
from .calibration import Calibration
from .curves import Variables
from .encoding import Encoding, Levels
from .gaussians import Normal
from .low_rank import LowRank
from .model import TableModel
from .report import TableReport

# A part is saved as {"part": its name here, "fields": {...}}.
_PARTS: dict[str, Any] = {
    "blend": Blend,
    "boosted": Boosted,
    "calibration": Calibration,
    "encoding": Encoding,
    "forest": Forest,
    "gaussian": Gaussian,
    "levels": Levels,
    "low rank": LowRank,
    "model": TableModel,
    "normal": Normal,
    "report": TableReport,
    "variables": Variables,
}
_NAMES = {cls: name for name, cls in _PARTS.items()}


def pack(value: Any) -> Any:
    if name := _NAMES.get(type(value)):
        found = {x.name: pack(getattr(value, x.name)) for x in fields(value)}
        return {"part": name, "fields": found}
    if isinstance(value, dict):
        return {key: pack(x) for key, x in value.items()}
    return list(map(pack, value)) if isinstance(value, list) else value


def unpack(value: Any) -> Any:
    if isinstance(value, dict):
        if (
            value.keys() == {"part", "fields"}
            and isinstance(value["part"], str)
            and isinstance(value["fields"], dict)
        ):
            return _PARTS[value["part"]](**{k: unpack(x) for k, x in value["fields"].items()})
        return {key: unpack(x) for key, x in value.items()}
    return list(map(unpack, value)) if isinstance(value, list) else value


def from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    """Return the state of an imputer that fills as the old one did: by its low-rank fit alone."""
    count, method, report = len(old["center"]), old["settings"]["method"], old["report"]
    none = np.zeros(count, bool)
    encoding = Encoding(
        names=old["columns"],
        passed={},
        levels={},
        modelled=old["modelled"],
        constant=old["center"],
        copies=old["copies"],
        fences=np.tile([[-np.inf], [np.inf]], count),
        bounds=old["bounds"],
        logged=none,
        shift=np.zeros(count),
        skewed=none,
        whole=none,
        center=old["center"],
        scale=old["scale"],
    )
    model = TableModel(
        encoding=encoding,
        blend=Blend({method: LowRank(old["fit"], old["fold_in"])}, {method: 1.0}),
        calibration=None,
        below={},
        fit=old["fit"],
        path=old["path"],
        heldout=old["heldout"],
        report=TableReport(
            **vars(report), weights={method: 1.0}, significant=report.beats_baseline
        ),
        with_gaps=np.zeros(0, np.intp),
        rows=old["fit"].shape[0],
        rounds=False,
    )
    return {"settings": old["settings"], "output": old["output"], "model": pack(model)}
