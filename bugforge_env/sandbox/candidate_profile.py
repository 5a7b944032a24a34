"""The sandbox profile of code under test: a Landlock ruleset for files and signals, and a seccomp filter."""

import errno
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from bugforge_env.sandbox import filters, support
from bugforge_env.sandbox.profile import SandboxProfile

if TYPE_CHECKING:
    from landlockpy import Ruleset

_PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]
_SYSTEM_PATHS = (
    *("/bin", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/usr/lib64", "/usr/libexec", "/usr/local/lib", "/usr/share"),
    *("/nix/store", "/etc/ld.so.cache", "/etc/localtime", "/etc/mime.types", "/etc/fonts", "/etc/ssl/certs"),
    *("/dev/urandom", "/dev/random", "/dev/zero", "/proc/cpuinfo", "/proc/meminfo", "/sys/devices/system/cpu"),
)
# Relative to `sys.base_prefix`. conda installs its own time zones, terminal descriptions and certificates.
_INSTALLATION_PATHS = "lib share/zoneinfo share/tzinfo share/terminfo ssl/cacert.pem ssl/cert.pem ssl/openssl.cnf"


@cache
def get_library_paths() -> tuple[str, ...]:
    """Return the entries of `sys.path` for the standard library and installed packages, without the user's own."""
    stdlib_directory = Path(sysconfig.get_path("stdlib"))
    return tuple(
        str(path)
        for path in map(Path, sys.path)
        if path.is_dir()
        and (path == stdlib_directory or path.name in ("lib-dynload", "DLLs", "site-packages", "dist-packages"))
    )


def get_installation_paths(base_prefix: Path) -> list[Path]:
    """Return the libraries and data files of the Python installation at `base_prefix`. Some may not exist."""
    return [base_prefix / name for name in _INSTALLATION_PATHS.split()]


def get_python_paths() -> list[str | Path]:
    """Return the paths that this interpreter needs to read."""
    time_zones = filter(None, (sysconfig.get_config_var("TZPATH") or "").split(os.pathsep))
    installation = get_installation_paths(Path(sys.base_prefix))
    return [
        *_SYSTEM_PATHS,
        sys.executable,
        f"{sys.prefix}/pyvenv.cfg",
        *installation,
        *time_zones,
        *get_library_paths(),
    ]


def exclude_hidden_paths(path: Path, hidden_paths: Sequence[Path] = ()) -> Iterator[Path]:
    """Yield paths that cover `path` except for `hidden_paths` and BugForge's package, which holds task data.

    Landlock has no deny rules, so a directory that contains an excluded path is yielded entry by entry.
    """
    path = path.resolve()
    excluded = [
        other
        for other in (_PACKAGE_DIRECTORY, *hidden_paths)
        if path.is_relative_to(other) or other.is_relative_to(path)
    ]
    if not excluded:
        yield path
    elif not any(map(path.is_relative_to, excluded)):
        for entry in path.iterdir():
            if not entry.is_symlink():
                yield from exclude_hidden_paths(entry, excluded)


def allow_reading(ruleset: Ruleset, roots: Iterable[str | Path], hidden_paths: Sequence[Path] = ()) -> None:
    """Allow reading and executing the `roots` that exist, except for `hidden_paths`."""
    from landlockpy import AccessFS

    for root in map(Path, roots):
        with suppress(FileNotFoundError, PermissionError):
            if root.is_dir():
                ruleset.allow_path(root, AccessFS.READ_DIR)
            for path in exclude_hidden_paths(root, hidden_paths):
                ruleset.allow_path(path, AccessFS.READ_FILE | AccessFS.EXECUTE)


def build_ruleset(
    writable_directory: Path, readable_paths: Iterable[str | Path] | None = None, hidden_paths: Sequence[Path] = ()
) -> Ruleset:
    """Allow writing `writable_directory`, and reading the system and `readable_paths` except `hidden_paths`.

    `readable_paths` defaults to the paths that this interpreter needs.
    """
    from landlockpy import AccessFS, Ruleset

    ruleset = Ruleset(scoped=support.probe_landlock_scopes())
    allow_reading(
        ruleset, get_python_paths() if readable_paths is None else (*_SYSTEM_PATHS, *readable_paths), hidden_paths
    )
    ruleset.allow_path(os.devnull, AccessFS.READ_FILE | AccessFS.WRITE_FILE | AccessFS.TRUNCATE)
    ruleset.allow_path(writable_directory, ruleset.handled_fs & ~(AccessFS.MAKE_CHAR | AccessFS.MAKE_BLOCK))
    return ruleset


def build_profile(ruleset: Ruleset, scratch_directory: Path) -> SandboxProfile:
    """Return the profile of code under test, with the `ruleset` that `build_ruleset` made for `scratch_directory`."""
    return SandboxProfile(ruleset, _build_filter(support.get_kernel_features()), [scratch_directory])


@cache
def _build_filter(features: support.KernelFeatures) -> bytes:
    """Return the seccomp program. A system call that is not on its allowlist fails with ENOSYS."""
    from seccompy import Action, Filter

    rules = Filter(Action.ERRNO | errno.ENOSYS)
    filters.add_candidate_rules(rules, features)
    return rules.program
