"""An image as one read-only folder."""

import os
import stat

import pytest

from envserver.sandbox.errors import ImageError
from envserver.sandbox.images.flattening import flattened
from envserver.sandbox.images.tree import Tree
from tests.images.making import entry, layer


def test_later_layers_replace_and_delete(store, add, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    lower = layer(
        entry("a/gone"),
        entry("b/hidden"),
        entry("first", content=b"shared"),
        entry("second", "link", to="first"),
        entry("way", "symlink", to=str(outside)),
    )
    upper = layer(
        entry("a/.wh.gone"),
        entry("b/new"),
        entry("b/.wh..wh..opq"),
        entry("first", content=b"replaced"),
        entry("way/through"),
    )
    tree = flattened(add("image", lower, upper), store, read_only=False).tree
    assert [os.listdir(tree / name) for name in ("a", "b", "way")] == [[], ["new"], ["through"]]
    assert [(tree / name).read_text() for name in ("first", "second")] == ["replaced", "shared"]
    assert os.listdir(outside) == []


def test_no_file_is_written_through_a_link_on_a_disk_that_ignores_case(
    store, add, tmp_path, monkeypatch
):
    def as_that_disk_names_them(tree, folder):
        return [(path.lower(), *rest) for path, *rest in children(tree, folder)]

    (canary := tmp_path / "canary").write_text("kept")
    files = layer(entry("NAME", "symlink", to=str(canary)), entry("name", content=b"changed"))
    image, children = add("image", files), Tree.children
    monkeypatch.setattr(Tree, "children", as_that_disk_names_them)
    with pytest.raises(ImageError, match="File exists"):
        flattened(image, store, read_only=False)
    assert canary.read_text() == "kept"


def test_it_has_what_the_user_may_read_and_nothing_to_share_or_gain(store, add):
    image = add(
        "image",
        layer(
            entry("secret", mode=0o600),
            entry("closed", "folder", mode=0o700),
            entry("closed/file"),
            entry("su", mode=0o6755),
            entry("open", "folder", mode=0o1777),
            entry("disk", "device"),
        ),
    )
    as_user, as_root = (flattened(image, store, read_only=each) for each in (False, True))
    for flat in (as_user, as_root):
        modes = [stat.S_IMODE((flat.tree / name).stat().st_mode) for name in ("su", "open")]
        assert modes == [0o755, 0o755]
        assert not (flat.tree / "disk").exists()
        assert flat.login.user == 1000
    for name in ("secret", "closed/file"):
        assert not (as_user.tree / name).exists()
        assert (as_root.tree / name).stat().st_mode & stat.S_IROTH
    assert as_user.writable == ("/workspace", "/tmp", "/var/tmp", "/home/agent", "/open")


def test_a_large_folder_that_the_user_may_write_is_refused_or_left_read_only(store, add):
    owned = [entry(f"venv/{number}", owner=7) for number in range(1100)]
    files = layer(entry("venv", "folder", owner=7), *owned, entry("app", "symlink", to="srv/app"))
    image = add("image", files, User="7", WorkingDir="/app")
    with pytest.raises(ImageError, match=r"may write to /venv.*read-only here"):
        flattened(image, store, read_only=False)
    writable = flattened(image, store, read_only=True).writable
    assert writable == ("/srv/app", "/tmp", "/var/tmp", "/home/agent")
