"""Collects the user's other files that the tests need: imported local modules and explicitly included paths."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from bugforge_env.errors import InputError
from bugforge_env.harness.projects.layout import is_secret_file
from bugforge_env.userfiles.imports import find_imported_modules
from bugforge_env.userfiles.source_file import read_file_prefix

# Every test run starts from a fresh copy of all collected files.
MAX_COPIED_BYTES = 10_000_000
MAX_COPIED_FILES = 1_000

_ALIAS_MODULE_TEMPLATE = "import importlib, sys\nsys.modules[__name__] = importlib.import_module({!r})\n"


class LocalFileCollector:
    """Reads the local files to copy into the sandbox. It never copies the file under repair or its tests.

    Args:
        target_path: The file under repair.
        target_module: The module name of `target_path`.
        tests_path: The file with the tests.
        search_paths: The directories in which imports are resolved, in order.
    """

    def __init__(self, target_path: Path, target_module: str, tests_path: Path, search_paths: Iterable[Path]) -> None:
        self._target_path, self._target_module, self._tests_path = target_path, target_module, tests_path
        self._search_paths = list(dict.fromkeys(search_paths))
        self._remaining_bytes = MAX_COPIED_BYTES
        self.files: dict[str, bytes] = {}
        """File contents by relative path in the sandbox."""
        self.is_target_imported = False

    def add_modules(self, module_names: Iterable[str]) -> None:
        """Add the local modules among `module_names`, their packages and, transitively, their imports."""
        pending_names, visited_names = sorted(module_names), set[str]()
        while pending_names:
            module = pending_names.pop()
            if module in visited_names:
                continue
            visited_names.add(module)
            package = module.rpartition(".")[0]
            pending_names += [package] if package else []
            if module == self._target_module:
                self.is_target_imported = True
            elif location := self._locate_module(module):
                relative_path, path = location
                if path.samefile(self._target_path):  # a second name for the target must import the patched code too
                    self.is_target_imported = True
                    self.files[relative_path] = _ALIAS_MODULE_TEMPLATE.format(self._target_module).encode()
                elif path.samefile(self._tests_path):
                    continue
                elif path.name == "__init__.py":
                    self._add_file(path, relative_path)
                    is_star_imported = f"{module}.*" in visited_names.union(pending_names)
                    pending_names += sorted(find_imported_modules(self.files[relative_path], module))
                    if b"__all__" in self.files[relative_path] and is_star_imported:
                        pending_names += [f"{module}.{submodule.stem}" for submodule in path.parent.glob("*.py")]
                else:
                    self._add_file(path, relative_path)
                    pending_names += sorted(find_imported_modules(self.files[relative_path], package))

    def add_path(self, path: Path, base_directories: Iterable[Path]) -> None:
        """Add the file or directory `path`, once relative to each of `base_directories` that contains it."""
        path.stat()  # if `path` is missing, the error shows it as the user gave it
        path = Path(os.path.abspath(path))  # noqa: PTH100 - resolving would follow symbolic links
        bases = [directory for directory in base_directories if path.is_relative_to(directory)] or [path.parent]
        for file_path in _iter_files(path, bases[0]):
            if not (file_path.samefile(self._target_path) or file_path.samefile(self._tests_path)):
                for base in bases:
                    self._add_file(file_path, file_path.relative_to(base).as_posix())

    def _locate_module(self, module: str) -> tuple[str, Path] | None:
        """Return the relative path and the full path of `module` in the first search path that has it."""
        parts = module.split(".")
        if not all(map(str.isidentifier, parts)):
            return None
        relative_paths = ["/".join(parts) + suffix for suffix in ("/__init__.py", ".py")]
        for directory in self._search_paths:
            for relative_path in relative_paths:
                if (directory / relative_path).is_file():
                    return relative_path, directory / relative_path
        return None

    def _add_file(self, path: Path, relative_path: str) -> None:
        if relative_path in self.files:
            return
        self.files[relative_path] = content = read_file_prefix(path, self._remaining_bytes + 1)
        self._remaining_bytes -= len(content)
        if self._remaining_bytes < 0 or len(self.files) > MAX_COPIED_FILES:
            limit = f"{MAX_COPIED_BYTES // 1_000_000} MB or {MAX_COPIED_FILES:,} files"
            raise InputError(f"{path}: copying this file exceeds the total limit of {limit}")


def _iter_files(path: Path, root: Path) -> Iterator[Path]:
    """Yield `path` if it is a file. For a directory under `root`, yield its files that are unlikely to be secrets."""
    if path.is_file():
        yield path
    elif path.is_dir():
        for child in sorted(path.iterdir()):
            is_linked_directory = child.is_symlink() and child.is_dir()
            if not (_is_possible_secret(child, root) or child.name == "__pycache__" or is_linked_directory):
                yield from _iter_files(child, root)


def _is_possible_secret(path: Path, root: Path) -> bool:
    """Return whether `path`, or its target if it is a symbolic link, is hidden or is named like a secrets file."""
    target_parts = path.resolve().relative_to(path.parent.resolve(), walk_up=True).parts
    if any(name.startswith(".") and name != os.pardir for name in (path.name, *target_parts)):
        return True
    is_secret_target = path.is_symlink() and is_secret_file(path.resolve().name)
    return path.is_file() and (is_secret_target or is_secret_file(path.relative_to(root).as_posix()))
