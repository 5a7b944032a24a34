import pytest

from bugforge_env.errors import InputError
from bugforge_env.userfiles import SourceFile


@pytest.fixture
def path(tmp_path):
    (tmp_path / "a.py").write_bytes(b"# coding: latin-1\nx = '\xe9'\n")
    return tmp_path / "a.py"


def test_write_preserves_symlink_and_permissions(path):
    path.chmod(0o750)
    link = path.with_name("link.py")
    link.symlink_to(path)
    file = SourceFile.read(link)
    file.write(file.text.replace("x", "y"))
    assert link.is_symlink()
    assert path.read_bytes() == b"# coding: latin-1\ny = '\xe9'\n"
    assert path.stat().st_mode & 0o777 == 0o750


@pytest.mark.parametrize(
    "modify_file, text, expected_message",
    [
        (lambda path: path.write_text("mine = 1\n"), "x = 1\n", "changed on disk"),
        (lambda path: path.chmod(0o444), "x = 1\n", "read-only"),
        (lambda path: None, "x = '\u20ac'\n", "cannot be encoded"),
    ],
)
def test_write_leaves_file_unchanged_when_data_would_be_lost(path, modify_file, text, expected_message):
    file = SourceFile.read(path)
    modify_file(path)
    expected_bytes = path.read_bytes()
    with pytest.raises(InputError, match=expected_message):
        file.write(text)
    assert path.read_bytes() == expected_bytes


@pytest.mark.parametrize(
    "data, expected_message",
    [
        ("x = 1".encode("utf-16"), "UTF-16"),
        (b"\x7fELF\0\0", "binary"),
        (b"x = '\xe9'\n", "cannot decode"),
        (b"\n\n\nx = '\xe9'\n", "cannot decode"),
        (b"# coding: nonsense\n", "cannot decode"),
        (b"# coding: hex\n", "cannot decode"),
        (b"#" * 500_001, "over the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_read_rejects_binary_undecodable_and_oversized_files(path, data, expected_message):
    path.write_bytes(data)
    with pytest.raises(InputError, match=rf"a\.py: .*{expected_message}"):
        SourceFile.read(path)


def test_read_rejects_a_huge_file_without_loading_it(path):
    with path.open("wb") as file:
        file.truncate(50 << 30)
    with pytest.raises(InputError, match="over the limit"):
        SourceFile.read(path)
