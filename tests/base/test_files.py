import pytest

from tcw_plugin import TcwError
from tcw_plugin.base.files import atomic_output, staged_outputs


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


def test_none_appears_if_another_of_them_has_appeared_meanwhile(tmp_path):
    paths = [tmp_path / name for name in "abc"]
    with pytest.raises(TcwError, match="b already exists"), staged_outputs(paths, False) as temporaries:
        for temporary in temporaries.values():
            temporary.write_text("ours")
        paths[1].write_text("theirs")
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("b", "theirs")]


@pytest.mark.parametrize(("job", "kept"), [("same", ["half"]), ("other", [])])
def test_only_the_same_job_goes_on_after_a_full_disk(tmp_path, job, kept):
    path = tmp_path / "out"
    with pytest.raises(TcwError, match="same command to go on"), atomic_output(path, job="same") as temporary:
        (temporary / "half").mkdir(parents=True)
        raise OSError(28, "No space left on device")
    with atomic_output(path, job=job) as temporary:
        temporary.mkdir(exist_ok=True)
    assert [each.name for each in tmp_path.rglob("*")] == ["out", *kept]


def test_a_second_job_for_the_same_path_is_refused_and_disturbs_nothing(tmp_path):
    path = tmp_path / "out"
    with atomic_output(path, job="first") as temporary:
        (temporary / "first").mkdir(parents=True)
        with pytest.raises(TcwError, match="Another process is writing"), atomic_output(path, job="second"):
            pass
    assert [each.name for each in tmp_path.rglob("*")] == ["out", "first"]
