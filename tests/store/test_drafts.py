import pytest

from agora.errors import AgoraError
from agora.store.drafts import Draft, put_file, sole_writer, sweep
from agora.store.folders import Folder


def test_the_first_of_two_writers_wins_whole(tmp_path):
    root = Folder.at(tmp_path)
    with Draft(root, "parts/one") as first, Draft(root, "parts/one") as second:
        first.put("file", b"first")
        second.put("file", b"second")
        assert not (tmp_path / "parts/one").exists()
        first.publish({})
        second.publish({})
    put_file(root, "header", b"first", replace=False)
    put_file(root, "header", b"second", replace=False)
    assert (
        (tmp_path / "parts/one/file").read_bytes() == (tmp_path / "header").read_bytes() == b"first"
    )


def test_sweeping_spares_a_live_draft(tmp_path):
    (tmp_path / "partial/dead").mkdir(parents=True)
    with Draft(Folder.at(tmp_path), "one") as draft:
        draft.put("file", b"kept")
        sweep(Folder.at(tmp_path))
        draft.publish({})
    assert not (tmp_path / "partial/dead").exists()
    assert (tmp_path / "one/file").read_bytes() == b"kept"


def test_a_folder_with_no_manifest_is_set_aside(tmp_path):
    (tmp_path / "one").mkdir()
    (tmp_path / "one/file").write_bytes(b"old")
    with Draft(Folder.at(tmp_path), "one") as draft:
        draft.publish({})
    assert [file.read_bytes() for file in tmp_path.glob("damaged/one-*/file")] == [b"old"]


def test_a_second_sole_writer_is_refused(tmp_path):
    root = Folder.at(tmp_path)
    with sole_writer(root), pytest.raises(AgoraError, match="another command"), sole_writer(root):
        pass
