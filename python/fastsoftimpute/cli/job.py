"""What `fit` adds for long jobs: checkpoints, and many processes that each read some files."""

import os
import sys
import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..core.atomic import FilePath
    from ..files.rating_rows import Ratings


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("long jobs").add_argument
    add("--checkpoint", metavar="FOLDER", help="keep each solve there as it ends")
    add("--resume", action="store_true", help="go on from what the --checkpoint folder holds")
    add("--mpi", action="store_true", help="share the files and the work out, under mpiexec")


@contextmanager
def communicator(args: Namespace) -> Iterator[Any]:
    """Yield the job's processes, or None without --mpi. Only the first speaks of what all find."""
    from ..distributed.collective import is_first, never_hanging

    if args.resume and not args.checkpoint:
        raise ValueError("--resume needs --checkpoint FOLDER")
    if not args.mpi:
        yield None
        return
    if "-" in args.ratings:
        raise ValueError("--mpi reads files, not standard input")
    try:
        from mpi4py.MPI import COMM_WORLD as comm
    except (ImportError, RuntimeError) as error:  # the second, if mpi4py finds no MPI library
        raise ImportError(
            f"--mpi needs mpi4py and an MPI library: pip install mpi4py ({error})"
        ) from None
    if not is_first(comm):
        warnings.simplefilter("ignore")

    def describe(error: BaseException) -> None:
        where = f"process {comm.Get_rank()}"
        print(f"fastsoftimpute: error: {where}: {type(error).__name__}: {error}", file=sys.stderr)

    try:
        with never_hanging(comm, describe):
            yield comm
    except Exception:
        if is_first(comm):
            raise
        raise SystemExit(1) from None


def read_share(files: "list[FilePath]", comm: Any, **options: Any) -> "Ratings":
    """Read this process's files. The ids' type, the columns and the notes are those of them all."""
    import numpy as np

    from ..core.ids import Coded
    from ..distributed.collective import gather, together
    from ..files.rating_rows import Ratings, read_ratings

    if comm is None:
        return read_ratings(files, **options)
    if any(other != files for other in gather(comm, files)):
        raise ValueError("the processes see different files; they need one shared folder")
    with together(comm):
        sizes = [os.path.getsize(file) for file in files]
        mine = [files[k] for k in share(sizes, comm.Get_rank(), comm.Get_size())]
        no_ids = Coded(np.empty(0, np.int32), np.empty(0, np.int64))
        ratings = read_ratings(mine, **options) if mine else Ratings(no_ids, no_ids, None, [], [])

    def alike(ids: Coded) -> Coded:
        """Ids are numbers only if they are in every file, as when one process reads them all."""
        if all(gather(comm, ids.labels.dtype == np.int64)):
            return ids
        return Coded(ids.codes, np.array([str(label) for label in ids.labels.tolist()], object))

    if not all(gather(comm, ratings.times is not None or not mine)):
        ratings = replace(ratings, times=None, time_column=None)
    return replace(
        ratings,
        users=alike(ratings.users),
        items=alike(ratings.items),
        columns=next(columns for columns in gather(comm, ratings.columns) if columns),
        notes=list(dict.fromkeys(note for notes in gather(comm, ratings.notes) for note in notes)),
    )


def share(sizes: list[int], rank: int, count: int) -> list[int]:
    """Return the positions of a rank's files: those whose middle lies in its part of the bytes.

    The shares are consecutive, so that "the last rating" means what it does in one process.
    """
    total = sum(sizes) + 1
    middles = (end - size / 2 for end, size in zip(accumulate(sizes), sizes, strict=True))
    return [k for k, middle in enumerate(middles) if int(middle * count / total) == rank]
