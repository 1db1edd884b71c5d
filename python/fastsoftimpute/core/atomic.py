"""Writing a file so that a crash, a signal or a full disk leaves the old one whole."""

import errno
import os
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

FilePath = str | os.PathLike[str]

# These end Python at once, with no `finally` clause run. Windows has no SIGHUP.
_FATAL_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_unfinished: set[Path] = set()


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """Yield an empty temporary file that takes the place of `path` if the block succeeds.

    Its name ends as that of `path` does, for writers that go by the extension. An existing file
    keeps its permissions, and a symbolic link keeps pointing to it. A device or a pipe, which has
    no contents to protect, is yielded itself.
    """
    given = Path(path)
    if given.is_dir():
        raise _error(errno.EISDIR, given)
    exists = given.exists()
    if exists and not given.is_file():
        yield given
        return
    if exists and not os.access(given, os.W_OK):  # a rename would not ask
        raise _error(errno.EACCES, given)

    target = given.resolve()
    temporary = target.with_name(f".{os.urandom(6).hex()}.{target.name[-48:]}")
    with _removed_in_the_end(temporary):
        try:
            temporary.touch(0o600 if exists else 0o666, exist_ok=False)
        except OSError as error:
            raise _error(error.errno or errno.EIO, given) from None
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        if exists:
            shutil.copymode(target, temporary)
        temporary.replace(target)


@contextmanager
def _removed_in_the_end(temporary: Path) -> Iterator[None]:
    """Remove the file after the block, or before the process dies of a signal within it.

    A handler that the program has set stays in place. Only the main thread may set one.
    """
    is_main = threading.current_thread() is threading.main_thread()
    caught = [x for x in _FATAL_SIGNALS if is_main and signal.getsignal(x) == signal.SIG_DFL]
    _unfinished.add(temporary)
    try:
        for number in caught:
            signal.signal(number, _die_cleanly)
        yield
    finally:
        with suppress(OSError):
            temporary.unlink()
        _unfinished.discard(temporary)
        for number in caught:
            signal.signal(number, signal.SIG_DFL)


def _die_cleanly(number: int, _: object) -> None:
    for temporary in list(_unfinished):
        with suppress(OSError):
            temporary.unlink()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    raise SystemExit(128 + number)  # a container's first process survives its own signal


def _error(code: int, path: Path) -> OSError:
    return OSError(code, os.strerror(code), str(path))
