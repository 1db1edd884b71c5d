import os
import stat

import pytest
from fastsoftimpute.core.atomic import replacing

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")


def test_the_file_changes_only_when_the_block_ends(tmp_path):
    path = tmp_path / "table.csv.gz"
    path.write_text("old")
    with replacing(path) as temporary:
        assert temporary.name.endswith(".csv.gz")
        temporary.write_text("new")
        assert path.read_text() == "old"
    assert path.read_text() == "new"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("fault", [OSError, KeyboardInterrupt])
def test_a_fault_leaves_the_old_file_and_nothing_else(tmp_path, fault):
    path = tmp_path / "model"
    path.write_text("old")

    def write_half():
        with replacing(path) as temporary:
            temporary.write_text("ne")
            raise fault

    with pytest.raises(fault):
        write_half()
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


@posix
def test_permissions_and_links_are_kept(tmp_path):
    path, link = tmp_path / "private", tmp_path / "link"
    path.write_text("old")
    path.chmod(0o640)
    link.symlink_to(path)
    with replacing(link) as temporary:
        assert stat.S_IMODE(temporary.stat().st_mode) == 0o600
        temporary.write_text("new")
    assert link.is_symlink()
    assert path.read_text() == "new"
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


@posix
def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with replacing(tmp_path / "pipe") as target:
        assert target == tmp_path / "pipe"
    assert target.is_fifo()


def test_errors_name_the_users_path(tmp_path):
    with (
        pytest.raises(FileNotFoundError, match=r"absent.{1,2}model'"),
        replacing(tmp_path / "absent/model"),
    ):
        pass
    with pytest.raises(IsADirectoryError), replacing(tmp_path):
        pass
