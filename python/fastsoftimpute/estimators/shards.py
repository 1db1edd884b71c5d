"""Ratings and profiles that are spread over MPI processes. Each user has one owner among them."""

import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..collective import exchange, gather, is_first, one_by_one, together
from ..fit import Fit
from .ids import Codes, Index, Labels, encode, hashes, join
from .profiles import Profiles, starts_of
from .ratings import Ratings

_OWNER_SEED = 2**40 + 1  # not one that splits the ratings, which must not follow the owners


def owners(users: Labels, comm: Any) -> Codes:
    """Return the rank that holds each user. It depends on the id alone, so no table is needed."""
    return np.asarray(hashes(users, _OWNER_SEED) % comm.Get_size(), np.int32)


def to_owners(given: Ratings, comm: Any) -> Ratings:
    """Return all the ratings of this process's users, with the items of every process.

    Ratings keep their order: that of the ranks that gave them, then their own.
    """
    items = encode(join(gather(comm, given.items)), "items").labels
    columns = Index(items).find(given.items)
    owner = owners(given.users, comm)

    def piece_for(rank: int) -> Ratings:
        theirs = owner == rank
        piece = given.take(theirs[given.rows])
        rows = (np.cumsum(theirs, dtype=np.int32) - 1)[piece.rows]
        return replace(
            piece, users=given.users[theirs], items=items[:0], rows=rows, cols=columns[piece.cols]
        )

    pieces = exchange(comm, piece_for)
    codes, users = encode(join(piece.users for piece in pieces), "users")
    starts = starts_of(np.array([len(piece.users) for piece in pieces]))
    weights = None
    if any(piece.weights is not None for piece in pieces):
        weights = np.concatenate(
            [np.ones(len(p.values)) if p.weights is None else p.weights for p in pieces]
        )
    return Ratings(
        users,
        items,
        np.concatenate([codes[start:][p.rows] for start, p in zip(starts, pieces, strict=False)]),
        np.concatenate([piece.cols for piece in pieces]),
        np.concatenate([piece.values for piece in pieces]),
        weights,
    )


def fetch(held: list[Profiles], users: Labels, with_seen: bool, comm: Any) -> Profiles:
    """Return the profiles of those of `users` that any process holds."""
    owner = owners(users, comm)
    asked = exchange(comm, lambda rank: users[owner == rank])
    answers = exchange(comm, lambda rank: [part.of(asked[rank], with_seen) for part in held])
    return Profiles.concatenate([part for answer in answers for part in answer])


def collect(part: Profiles, folder: Path, comm: Any) -> Profiles:
    """Return every process's profiles on the first, and none on the rest.

    The factors and the rated items go through unnamed files in `folder`, not through memory.
    """
    counts = _collect_small(np.diff(part.starts), comm)
    return Profiles(
        join(comm.gather(part.ids) or []),
        _collect_large(part.u, folder, comm),
        _collect_small(part.offsets, comm),
        starts_of(counts),
        _collect_large(part.seen, folder, comm),
    )


def whole_fit(fit: Fit, users: Profiles, comm: Any) -> Fit:
    """Return the fit of all rows on the first process, given their collected profiles."""
    penalty = None if fit.row_penalty is None else _collect_small(fit.row_penalty, comm)
    return replace(fit, u=users.u, row_offsets=users.offsets, row_penalty=penalty)


def _collect_small(part: NDArray[Any], comm: Any) -> NDArray[Any]:
    return np.concatenate(comm.gather(part) or [part[:0]])


def _collect_large(part: NDArray[Any], folder: Path, comm: Any) -> NDArray[Any]:
    shape = (sum(gather(comm, len(part))), *part.shape[1:])
    if 0 in shape:
        return np.empty(shape, part.dtype)
    with ExitStack() as stack:
        with together(comm):
            if is_first(comm):
                file = stack.enter_context(tempfile.TemporaryFile(dir=folder))
        one_by_one(comm, part, lambda piece: piece.tofile(file))
        return np.memmap(file, part.dtype, "r", shape=shape) if is_first(comm) else part[:0]
