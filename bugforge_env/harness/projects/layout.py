"""Decides which files of a directory belong to the project, and which of those a patch may edit."""

import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path, PurePosixPath

from bugforge_env.errors import InputError
from bugforge_env.sandbox.env_files import is_env_file

_MAX_FILE_COUNT = 50_000
_MAX_SIZE_MB = 1_000

_EXCLUDED_DIRECTORIES = frozenset(
    ".git .hg .svn .tox .nox .eggs .hypothesis .mypy_cache .pytest_cache .ruff_cache __pycache__ node_modules".split()
    + ".ssh .aws .azure .gnupg .kube .docker .secrets .terraform".split()
)
_SECRET_FILE = re.compile(
    r"[._]netrc|\.secrets?(\..*)?"
    r"|\.(pypirc|npmrc|pgpass|my\.cnf|git-credentials|htpasswd|s3cfg|boto|vault-token)|.*\.tf(vars|state)",
    re.IGNORECASE,
)
_KEY_FILE = re.compile(
    r"id_(rsa|dsa|ecdsa|ed25519)(_\w+)?|.*\.(pem|key|p12|pfx|p8|jks|keystore|ppk|kdbx)"
    r"|(.*[._-])?(secrets?|credentials?|service[_-]?account)(([._-].*)?\.(json|toml|ya?ml|ini|cfg|txt))?",
    re.IGNORECASE,
)
_BUILD_DIRECTORIES = ("build", "dist")
_TEST_DIRECTORY = re.compile(r"(.*_)?(tests?|testing|testsuite|specs?)(_.*)?|(unit|doc)tests?", re.IGNORECASE)
_TEST_FILE = re.compile(r"(tests?_.*|.*_tests?|tests?|conftest|setup|noxfile|toxfile)\.py", re.IGNORECASE)


def is_environment(directory: Path) -> bool:
    return (directory / "pyvenv.cfg").is_file() or (directory / "conda-meta").is_dir()


def is_secret_file(path: str) -> bool:
    """Return whether the file at the relative `path` may hold credentials. A key among tests is only a fixture."""
    *directories, name = path.split("/")
    is_fixture = any(map(_TEST_DIRECTORY.fullmatch, directories))
    return bool(is_env_file(name) or _SECRET_FILE.fullmatch(name) or (_KEY_FILE.fullmatch(name) and not is_fixture))


def list_project_files(root: Path) -> dict[str, os.stat_result]:
    """Return the status of each directory, file and link under `root` by relative path, parents first."""
    entries: dict[str, os.stat_result] = {}
    pending, total_bytes = [""], 0
    while pending:
        prefix = pending.pop()
        for entry in sorted(os.scandir(root / prefix), key=lambda entry: entry.name):
            if entry.is_dir(follow_symlinks=False):
                if _is_excluded_directory(Path(entry), is_top_level=not prefix):
                    continue
                pending.append(f"{prefix}{entry.name}/")
            elif not (entry.is_symlink() or entry.is_file()):
                continue
            entries[prefix + entry.name] = status = entry.stat(follow_symlinks=False)
            total_bytes += status.st_size
            if len(entries) > _MAX_FILE_COUNT or total_bytes > _MAX_SIZE_MB << 20:
                raise InputError(
                    f"{root}: over the limit of {_MAX_FILE_COUNT:,} files or {_MAX_SIZE_MB:,} MB for a project"
                )
    return entries


def _is_excluded_directory(directory: Path, *, is_top_level: bool) -> bool:
    # A build directory holds a second copy of the source, which would reveal a task's reference.
    is_build_directory = is_top_level and directory.name in _BUILD_DIRECTORIES and not any(directory.glob("*.py"))
    return directory.name in _EXCLUDED_DIRECTORIES or is_build_directory or is_environment(directory)


def get_import_roots(root: Path) -> list[Path]:
    """Return the `sys.path` entries of a flat or a src layout."""
    return [root, root / "src"] if (root / "src").is_dir() and not (root / "src/__init__.py").exists() else [root]


def list_importable_paths(directory: Path) -> list[Path]:
    return [*directory.glob("*.py"), *(marker.parent for marker in directory.glob("*/__init__.py"))]


def select_source_files(paths: Iterable[str], test_files: Collection[str]) -> list[str]:
    """Return the Python files that are neither tests nor their helpers or configuration.

    `test_files` are the files that pytest loaded tests or plugins from, whatever their names.
    """
    modules = [path for path in map(PurePosixPath, paths) if path.suffix == ".py"]
    directories = _find_test_directories(modules, [*map(PurePosixPath, test_files)])
    return [
        str(path)
        for path in modules
        if not (str(path) in test_files or _TEST_FILE.fullmatch(path.name) or path.parent in directories)
        and not any(map(_TEST_DIRECTORY.fullmatch, path.parent.parts))
    ]


def select_test_files(paths: Collection[str]) -> list[str]:
    """Return the Python files in `paths` that are tests, test helpers or test configuration, based on their paths."""
    source_files = set(select_source_files(paths, ()))
    return [path for path in paths if path.endswith(".py") and path not in source_files]


def _find_test_directories(modules: list[PurePosixPath], tests: list[PurePosixPath]) -> set[PurePosixPath]:
    """Return the directories that hold mostly tests, and no module that one of the tests is named after."""
    directories = set()
    for directory in {test.parent for test in tests} - {PurePosixPath(), PurePosixPath("src")}:
        test_stems = [test.stem for test in tests if test.parent == directory]
        other_stems = [
            path.stem for path in modules if path.parent == directory and path.stem not in (*test_stems, "__init__")
        ]
        is_tested_here = any(stem in name for stem in other_stems for name in test_stems)
        if (
            len(test_stems) >= len(other_stems)
            and not is_tested_here
            and any(path.parent != directory for path in modules)
        ):
            directories.add(directory)
    return directories
