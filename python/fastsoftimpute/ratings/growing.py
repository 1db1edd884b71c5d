"""Arrays that grow at their end, at a cost in proportion to what is added."""

import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

_lock = threading.Lock()


class _Room(bytearray):
    """Memory with room to spare, of which the first `used` bytes belong to arrays."""

    used = 0


def appended(array: NDArray[Any], rows: NDArray[Any]) -> NDArray[Any]:
    """Return `array` followed by `rows`. `array` is unchanged, and the two may share memory."""
    shape = len(array) + len(rows), *array.shape[1:]
    size = array.nbytes + rows.size * array.itemsize
    with _lock:
        base: Any = array.base
        shared = isinstance(base, _Room) and base.used == array.nbytes and size <= len(base)
        room = base if shared else _Room(size + size // 2)
        room.used = size
    grown: NDArray[Any] = np.ndarray(shape, array.dtype, room)
    if not shared:
        grown[: len(array)] = array
    grown[len(array) :] = rows
    return grown
