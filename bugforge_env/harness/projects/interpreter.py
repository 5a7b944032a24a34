"""Finds and inspects the interpreter that runs a project's tests. It need not have BugForge installed."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from bugforge_env.errors import InputError
from bugforge_env.harness.base_worker import START_TIMEOUT_SECONDS
from bugforge_env.harness.projects.layout import get_import_roots, is_environment, list_importable_paths
from bugforge_env.sandbox.candidate_profile import get_installation_paths

_MIN_VERSION = (3, 10)
_DEFAULT_ENVIRONMENTS = (".venv", "venv")
# This runs with -S, outside the sandbox, where `site.main` must not execute .pth files or sitecustomize.
_PROBE_SCRIPT = """
import json, os, re, site, sys
prefix, base = os.path.dirname(os.path.dirname(sys.executable)), getattr(sys, "base_prefix", sys.prefix)
configuration = os.path.join(prefix, "pyvenv.cfg")
sites, uses_base = [], True
if os.path.isfile(configuration):
    sys.prefix = sys.exec_prefix = prefix
    sites = site.getsitepackages([prefix])
    with open(configuration, "rb") as file:
        uses_base = not re.search(rb"(?i)include-system-site-packages *= *false", file.read())
if uses_base:
    sites += [site.getusersitepackages()] * (not os.environ.get("PYTHONNOUSERSITE")) + site.getsitepackages([base])
print(json.dumps([sys.version_info[:2], sys.prefix, base, sys.path, sites]))
"""
_PATH_LITERAL = re.compile(r"""(?:addsitedir|path\.(?:append|insert))\((?:\d+, *)?r?["'](/[^"']+)["']""")


class Interpreter(NamedTuple):
    python: str
    prefix: Path
    base_prefix: Path
    search_path: tuple[Path, ...]

    def is_library(self, directory: Path) -> bool:
        is_site_directory = directory.name in ("site-packages", "dist-packages")
        return is_site_directory or any(
            directory.is_relative_to(prefix / "lib") for prefix in (self.prefix, self.base_prefix)
        )

    @property
    def libraries(self) -> list[Path]:
        return list(filter(self.is_library, self.search_path))

    def list_readable_paths(self, root: Path) -> Iterator[Path]:
        """Yield the paths that the interpreter needs, including packages in external directories."""
        yield from (Path(self.python), self.prefix / "pyvenv.cfg", *self.libraries)
        yield from get_installation_paths(self.base_prefix)
        if is_environment(self.prefix):
            yield self.prefix / "bin"
        for directory in self.list_external_directories(root):
            yield from list_importable_paths(directory)

    def list_external_directories(self, root: Path) -> list[Path]:
        """Return the directories of editable installs and of PYTHONPATH that are outside `root`."""
        directories = [directory for directory in self.search_path if not self.is_library(directory)]
        for url_file in (file for library in self.libraries for file in library.glob("*.dist-info/direct_url.json")):
            origin = json.loads(url_file.read_bytes())
            if origin.get("dir_info", {}).get("editable"):
                directories += get_import_roots(Path(unquote(urlsplit(origin["url"]).path)))
        return [directory for directory in directories if not directory.resolve().is_relative_to(root)]


def find_python(root: Path, requested: str | os.PathLike[str] | None) -> str:
    """Return the `requested` interpreter. By default: that of `root`'s environment, the active one, or BugForge's."""
    if requested is None:
        local_candidates = [root / name for name in _DEFAULT_ENVIRONMENTS] + sorted(root.iterdir())
        active_candidates = [Path(os.environ[name]) for name in ("VIRTUAL_ENV",) if os.environ.get(name)]
        requested = next(filter(is_environment, local_candidates + active_candidates), sys.executable)
    program = shutil.which(Path(requested, "bin/python") if Path(requested).is_dir() else requested)
    if not program:
        raise InputError(f"{requested}: Python interpreter not found; specify one with --python")
    return str(Path(program).parent.resolve() / Path(program).name)  # resolving the link would leave the environment


@lru_cache(maxsize=16)
def inspect_interpreter(python: str, content_version: int) -> Interpreter:
    """Return the paths of the interpreter `python`, or raise InputError if it cannot run a project's tests.

    `content_version` is only a cache key, so that the interpreter is inspected again when the project changes.
    """
    try:
        process = subprocess.run(
            [python, "-I", "-S", "-B", "-c", _PROBE_SCRIPT],
            capture_output=True,
            stdin=subprocess.DEVNULL,
            timeout=START_TIMEOUT_SECONDS,
            check=True,
        )
        version, prefix, base_prefix, standard_path, sites = json.loads(process.stdout)
    except subprocess.SubprocessError, OSError, ValueError:
        raise InputError(f"{python}: not a working Python interpreter; specify one with --python") from None
    if tuple(version) < _MIN_VERSION:
        raise InputError(f"{python}: Python {version[0]}.{version[1]}, but projects need 3.{_MIN_VERSION[1]} or newer")
    search_path = [
        Path(entry) for entry in (*os.environ.get("PYTHONPATH", "").split(os.pathsep), *standard_path) if entry
    ]
    for site in map(Path, sites):
        search_path += [site, *_read_pth_entries(site)]
    existing_directories = tuple(dict.fromkeys(directory.resolve() for directory in search_path if directory.is_dir()))
    if not any((directory / "pytest").is_dir() for directory in existing_directories):
        raise InputError(f"{python}: pytest is not installed; install it, or specify another --python")
    return Interpreter(python, Path(prefix).resolve(), Path(base_prefix).resolve(), existing_directories)


def _read_pth_entries(site: Path) -> Iterator[Path]:
    """Yield the directories that the .pth files in `site` name, without executing their `import` lines."""
    for file in sorted(site.glob("*.pth")):
        with suppress(OSError):
            for line in file.read_text("utf-8-sig", errors="replace").splitlines():
                if line.startswith(("import ", "import\t")):
                    yield from map(Path, _PATH_LITERAL.findall(line))
                elif line.strip() and not line.startswith("#"):
                    yield site / line.rstrip()
