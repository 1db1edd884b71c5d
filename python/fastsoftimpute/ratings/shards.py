"""Events and profiles that are spread over MPI processes. Each user has one owner among them."""

import tempfile
from contextlib import ExitStack
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.ids import Codes, Index, Labels, encode, hashes, join
from ..distributed.collective import (
    exchange,
    gather,
    gather_first,
    is_first,
    link,
    one_by_one,
    rounds,
    swap,
    together,
)
from .events import Events
from .profiles import Profiles
from .rows import starts_of
from .users import Users

_OWNER_SEED = 2**40 + 1  # not one that splits the ratings, which must not follow the owners


def owners(users: Labels, comm: Any) -> Codes:
    """Return the rank that holds each user. It depends on the id alone, so no table is needed."""
    return np.asarray(hashes(users, _OWNER_SEED) % comm.Get_size(), np.int32)


def to_owners(given: Events, comm: Any) -> Events:
    """Return all the events of this process's users, with the items of every process.

    Events keep their order: that of the ranks that gave them, then their own.
    """
    items = encode(join(gather(comm, given.items)), "items").labels
    if not np.array_equal(given.items, items):
        given = replace(given, cols=Index(items).find(given.items).take(given.cols))
    owner = owners(given.users, comm)
    target = owner.astype(np.min_scalar_type(comm.Get_size())).take(given.rows)
    dealer = _Dealer([np.flatnonzero(target == rank) for rank in range(comm.Get_size())], comm)
    rows, cols = dealer.deal(given.rows), dealer.deal(given.cols)
    numbers: list[NDArray[Any] | None] = []
    for name, column in (
        ("ratings", given.values),
        ("weights", given.weights),
        ("times", given.times),
    ):
        if not any(gather(comm, column is not None and len(column) > 0)):
            numbers.append(None)
            continue
        if name != "weights" and any(gather(comm, column is None and len(target) > 0)):
            raise ValueError(f"some processes give {name}, and others events without them")
        numbers.append(dealer.deal(np.ones(len(target)) if column is None else column))

    # Rows arrive in their senders' numbering.
    named = exchange(comm, lambda rank: (given.users[owner == rank], np.flatnonzero(owner == rank)))
    codes, users = encode(join(ids for ids, _ in named), "users")
    for part, (_, theirs) in zip(dealer.parts, named, strict=True):
        renumbered = np.zeros(theirs.max(initial=-1) + 1, np.int32)
        renumbered[theirs], codes = np.split(codes, [len(theirs)])
        rows[part] = renumbered[rows[part]]
    return Events(users, items, rows, cols, *numbers)


class _Dealer:
    """Sends the elements `picks[r]` of a column to rank r. Those from rank r land in `parts[r]`."""

    def __init__(self, picks: list[NDArray[np.intp]], comm: Any) -> None:
        self._picks, self._comm = picks, comm
        starts = starts_of(np.array(comm.alltoall([len(pick) for pick in picks])))
        self.parts = [slice(start, end) for start, end in pairwise(starts)]

    def deal(self, column: NDArray[Any]) -> NDArray[Any]:
        received, rank = np.empty(self.parts[-1].stop, column.dtype), self._comm.Get_rank()
        column.take(self._picks[rank], out=received[self.parts[rank]], mode="clip")  # unbuffered
        with link(self._comm) as line:
            for target, source in rounds(self._comm):
                swap(
                    line, column[self._picks[target]], target, received[self.parts[source]], source
                )
        return received


def fetch(held: Users, users: Labels, history: bool, comm: Any) -> Profiles:
    """Return the profiles of those of `users` that any process holds."""
    owner = owners(users, comm)
    asked = exchange(comm, lambda rank: users[owner == rank])
    return Profiles.concatenate(exchange(comm, lambda rank: held.get(asked[rank], history)))


def collect(part: Profiles, folder: Path, comm: Any) -> Profiles:
    """Return every process's profiles on the first, and none on the rest.

    The vectors and the histories go through unnamed files in `folder`, not through memory.
    """

    def numbers(name: str) -> NDArray[Any] | None:
        own = getattr(part, name)
        types = [x for x in gather(comm, None if own is None else own.dtype) if x is not None]
        if not types:
            return None
        return collect_rows(np.asarray(part.filled(name), np.result_type(*types)), folder, comm)

    return Profiles(
        join(gather_first(comm, part.ids)),
        collect_rows(part.vectors, folder, comm),
        starts_of(collect_rows(part.counts, folder, comm)),
        collect_rows(part.seen, folder, comm),
        numbers("values"),
        numbers("weights"),
    )


def collect_rows(part: NDArray[Any], folder: Path, comm: Any) -> NDArray[Any]:
    """Return every process's rows of an array on the first, mapped from a file in `folder`."""
    shape = (sum(gather(comm, len(part))), *part.shape[1:])
    if 0 in shape:
        return np.empty(shape, part.dtype)
    with ExitStack() as stack:
        with together(comm):
            if is_first(comm):
                file = stack.enter_context(tempfile.TemporaryFile(dir=folder))
        one_by_one(comm, part, lambda piece: piece.tofile(file))
        return np.memmap(file, part.dtype, "r", shape=shape) if is_first(comm) else part[:0]
