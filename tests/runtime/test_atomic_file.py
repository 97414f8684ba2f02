import pytest

from gpudep import InputError
from gpudep.runtime.atomic_file import check_writable, replace_atomically


@pytest.fixture
def old_file(tmp_path):
    path = tmp_path / "data.csv"
    path.write_text("old")
    return path


def write_file(path, error=None):
    with replace_atomically(path) as temporary:
        assert temporary.name == path.name
        temporary.write_text("new")
        if error:
            raise error


@pytest.mark.parametrize(
    ("error", "seen"), [(KeyboardInterrupt, KeyboardInterrupt), (OSError(28, "full"), InputError)]
)
def test_a_failure_leaves_the_old_file_and_nothing_else(old_file, error, seen):
    path = old_file
    with pytest.raises(seen):
        write_file(path, error)
    assert path.read_text() == "old"
    assert list(path.parent.iterdir()) == [path]


def test_permissions_are_normal_or_kept(old_file, tmp_path):
    old, new = old_file, tmp_path / "new.csv"
    write_file(new)
    assert new.stat().st_mode == old.stat().st_mode
    old.chmod(0o600)
    write_file(old)
    assert (old.read_text(), old.stat().st_mode & 0o777) == ("new", 0o600)


def test_a_link_stays_a_link(old_file, tmp_path):
    link = tmp_path / "link.tsv"
    link.symlink_to(old_file)
    write_file(link)
    assert link.is_symlink()
    assert link.resolve().read_text() == "new"


@pytest.mark.parametrize(("name", "cause"), [(".", "is a directory"), ("no/a.csv", "no directory")])
def test_unusable_paths_are_rejected(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        check_writable(tmp_path / name)
