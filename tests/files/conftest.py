import pytest


@pytest.fixture
def file(tmp_path):
    """Return a function that saves text or bytes, and gives the path."""

    def file(content, name="data.txt"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return file
