"""Writing a file so that a crash or a full disk leaves the old one whole."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

FilePath = str | os.PathLike[str]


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
    temporary = target.with_name(f".{secrets.token_hex(6)}.{target.name[-48:]}")
    try:
        temporary.touch(0o600 if exists else 0o666, exist_ok=False)
    except OSError as error:
        raise _error(error.errno or errno.EIO, given) from None
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        if exists:
            shutil.copymode(target, temporary)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def _error(code: int, path: Path) -> OSError:
    return OSError(code, os.strerror(code), str(path))
