"""Steps that the processes of an mpi4py communicator take together. None is this process alone."""

import os
import platform
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .. import _core

T = TypeVar("T")

GRACE = 5.0  # seconds that a process which has failed waits to see whether all the others have
MESSAGE_LIMIT = 2**30  # elements in one message: before version 4, MPI counts them in 32 bits


def is_first(comm: Any) -> bool:
    """Whether this is the process that speaks for the job."""
    return comm is None or comm.Get_rank() == 0


def gather(comm: Any, value: T) -> list[T]:
    """Return every process's value, in the order of their ranks."""
    if comm is None:
        return [value]
    from mpi4py.util import pkl5  # for objects of any size

    return list(pkl5.Intracomm(comm).allgather(value))


def gather_first(comm: Any, value: T) -> list[T]:
    """Return every process's value on the first, and none on the rest."""
    with link(comm) as line:
        return list(line.gather(value) or [])


def sum_across(comm: Any, values: ArrayLike) -> NDArray[np.float64]:
    """Add an array across the processes."""
    mine = np.array(values, dtype=np.float64, order="C", ndmin=1)
    if comm is None:
        return mine
    total = np.empty_like(mine)
    for part, place in zip(_messages(mine), _messages(total), strict=True):
        comm.Allreduce(part, place)
    return total


def swap(line: Any, sent: NDArray[Any], target: int, place: NDArray[Any], source: int) -> None:
    """Send an array to one rank, while that of another arrives in `place`."""
    requests = [line.Irecv(part, source) for part in _messages(place)]
    for request in requests + [line.Isend(part, target) for part in _messages(sent)]:
        request.Wait()


def _messages(array: NDArray[Any]) -> list[NDArray[Any]]:
    flat = array.reshape(-1)
    return [flat[start : start + MESSAGE_LIMIT] for start in range(0, len(flat), MESSAGE_LIMIT)]


def thread_share(comm: Any) -> int | None:
    """Return a default `n_threads` that shares processors out among the ranks that may use them."""
    if comm is None:
        return None
    every = range(os.cpu_count() or 1)
    mine = set(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else every)
    places = gather(comm, (platform.node(), mine))
    rivals = sum(node == platform.node() and not mine.isdisjoint(cpus) for node, cpus in places)
    if rivals == 1 or "OMP_NUM_THREADS" in os.environ:
        return None
    return max(1, _core.available_threads() // rivals)


def exchange(comm: Any, piece_for: Callable[[int], T]) -> list[T]:
    """Send `piece_for(r)` to each rank r, and return what each rank sent here.

    Pieces are made one at a time, which bounds the memory that they take.
    """
    received = {comm.Get_rank(): piece_for(comm.Get_rank())}
    with link(comm) as line:
        for target, source in rounds(comm):
            received[source] = line.sendrecv(piece_for(target), target, source=source)
    return [received[source] for source in range(comm.Get_size())]


def rounds(comm: Any) -> Iterator[tuple[int, int]]:
    """Yield whom to send to and whom to receive from, until each rank has met every other."""
    rank, size = comm.Get_rank(), comm.Get_size()
    return (((rank + step) % size, (rank - step) % size) for step in range(1, size))


def one_by_one(comm: Any, piece: T, take: Callable[[T], object]) -> None:
    """Have the first process `take` each one's piece in turn, so that it never holds two."""
    with link(comm) as line:
        for source in range(comm.Get_size()):
            if source > 0 and comm.Get_rank() == source:
                line.send(piece, 0)
            with together(comm):
                if is_first(comm):
                    take(line.recv(source=source) if source > 0 else piece)


@contextmanager
def link(comm: Any) -> Iterator[Any]:
    """Yield a communicator apart from the caller's messages, for arrays of any size, uncopied."""
    from mpi4py.util import pkl5

    line = pkl5.Intracomm(comm.Dup())
    try:
        yield line
    finally:
        line.Free()


@contextmanager
def together(comm: Any) -> Iterator[None]:
    """Raise on every process if the block, which must not communicate, raises on one."""
    try:
        yield
    except Exception as error:
        gather(comm, error)
        raise
    for failure in gather(comm, None):
        if failure is not None:
            raise failure


@contextmanager
def never_hanging(
    comm: Any, describe: Callable[[BaseException], object] = traceback.print_exception
) -> Iterator[None]:
    """End the job if the block raises on only some processes, for whom the rest would wait forever.

    Those that failed `describe` the error first. An error on every process is raised as usual.
    """
    if comm is None:
        yield
        return
    failed = comm.Dup()  # free of whatever the other processes are waiting in
    try:
        yield
    except BaseException as error:
        everyone, deadline = failed.Ibarrier(), time.monotonic() + GRACE
        while not everyone.Test():
            if time.monotonic() > deadline:
                describe(error)
                sys.stderr.flush()
                time.sleep(0.2)  # the launcher drops output that it has not yet passed on
                comm.Abort(1)
            time.sleep(0.005)
        raise
    finally:
        failed.Free()
