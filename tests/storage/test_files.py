import pytest

from envserver.storage.files import write_atomically


def test_a_reader_keeps_the_whole_old_file_while_a_new_one_replaces_it(tmp_path):
    (path := tmp_path / "file").write_bytes(b"old")
    with open(path, "rb") as reader:
        write_atomically(path, b"new", durable=True)
        assert (reader.read(), path.read_bytes()) == (b"old", b"new")
    write_atomically(copy := tmp_path / "copy", path)
    assert copy.read_bytes() == b"new"
    assert set(tmp_path.iterdir()) == {path, copy}


def test_a_write_that_fails_leaves_nothing(tmp_path):
    (folder := tmp_path / "folder").mkdir()
    with pytest.raises(IsADirectoryError):
        write_atomically(folder, b"content")
    assert list(tmp_path.iterdir()) == [folder]
