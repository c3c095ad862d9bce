import pytest

from tcw_plugin import TcwError
from tcw_plugin.base.files import atomic_output


def test_a_failure_leaves_nothing_not_even_new_folders(tmp_path):
    with pytest.raises(KeyError), atomic_output(tmp_path / "new" / "deeper" / "out.txt") as temporary:
        temporary.write_text("half")
        raise KeyError
    assert list(tmp_path.iterdir()) == []


def test_earlier_work_is_replaced_only_on_request_and_on_success(tmp_path):
    path = tmp_path / "out.txt"
    path.write_text("earlier")
    with pytest.raises(TcwError, match="already exists"), atomic_output(path):
        pass
    with pytest.raises(TcwError, match="No space left"), atomic_output(path, overwrite=True):
        raise OSError(28, "No space left on device")
    assert path.read_text() == "earlier"
    with atomic_output(path, overwrite=True) as temporary:
        temporary.write_text("later")
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("out.txt", "later")]


def test_a_file_that_appears_meanwhile_is_kept(tmp_path):
    path = tmp_path / "out.txt"
    with pytest.raises(TcwError, match="already exists"), atomic_output(path) as temporary:
        temporary.write_text("ours")
        path.write_text("theirs")
    assert path.read_text() == "theirs"
