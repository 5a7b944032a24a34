"""The sandbox profile of a command agent: the network, installed programs, and the paths that the user grants."""

import errno
import os
import socket
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from bugforge_env.sandbox import candidate_profile, filters, support
from bugforge_env.sandbox.command_protocol import (
    HOME_DIRECTORY,
    STDERR_FILE,
    STDIN_FILE,
    STDOUT_FILE,
    TEMP_DIRECTORY,
    WORK_DIRECTORY,
    AgentPermissions,
)
from bugforge_env.sandbox.env_files import find_env_files
from bugforge_env.sandbox.notifications import NEW_LISTENER_FLAG
from bugforge_env.sandbox.profile import SandboxProfile

if TYPE_CHECKING:
    from landlockpy import Ruleset

# Landlock denies the memory, files and environment of other processes, even through /proc.
_SYSTEM_PATHS = """
    /proc /sys/fs/cgroup /usr/include /etc/resolv.conf /etc/hosts /etc/host.conf /etc/nsswitch.conf /etc/gai.conf
    /etc/services /etc/protocols /etc/passwd /etc/group /etc/os-release /etc/gitconfig /etc/ssl/openssl.cnf
    /etc/ssl/cert.pem /etc/ca-certificates /etc/pki/tls/certs /etc/pki/ca-trust
""".split()
# Both are relative to the parent of a `bin` directory.
_LIBRARY_DIRECTORIES = ("lib", "lib64", "libexec")
_PACKAGE_PATTERNS = ("pyvenv.cfg", "lib*/python3*", "lib/node_modules", "lib*/*.so", "lib*/*.so.*")

_UNAVAILABLE_SYSCALLS = "ptrace process_vm_readv process_vm_writev io_uring_setup setxattrat removexattrat file_setattr"
_INODE_IOCTL_REQUESTS = (0x40086602, 0x401C5820, 0x40087602, 0x40806685)  # SETFLAGS FSSETXATTR SETVERSION ENABLE_VERITY
# The x32 ABI has the architecture value of x86-64 and its own system call numbers, which would match no rule.
_DENY_X32_PROGRAM = b"".join(
    struct.pack("HBBI", *instruction)
    for instruction in (
        (0x20, 0, 0, 0),  # load the system call number
        (0x35, 0, 1, 0x40000000),  # if it is at least __X32_SYSCALL_BIT,
        (0x06, 0, 0, 0x50000 | errno.ENOSYS),  # return SECCOMP_RET_ERRNO
    )
)


def build_profile(program: str, directory: Path, permissions: AgentPermissions) -> SandboxProfile:
    """Return the profile for running `program` in the command directory `directory`, with `permissions`."""
    hidden_paths = _list_hidden_paths(permissions)
    return SandboxProfile(
        _build_ruleset(program, directory, permissions, hidden_paths),
        _build_filter(support.get_kernel_features()),
        _list_writable_paths(directory, permissions, hidden_paths),
    )


def _list_hidden_paths(permissions: AgentPermissions) -> list[Path]:
    """Return `permissions.hidden`, the dataset caches, and the `.env` files that are not granted by name."""
    granted_paths = {Path(path).resolve() for path in (*permissions.readable, *permissions.writable)}
    env_files = {file for root in (*granted_paths, *_list_bin_directories()) for file in find_env_files(root)}
    denied_paths = (*permissions.hidden, *_list_dataset_caches())
    return [*(Path(path).resolve() for path in denied_paths), *env_files - granted_paths]


def _list_writable_paths(directory: Path, permissions: AgentPermissions, hidden_paths: list[Path]) -> list[Path]:
    """Return the paths whose contents and attributes the command may change."""
    granted_paths = [
        path
        for root in permissions.writable
        for path in candidate_profile.exclude_hidden_paths(Path(root), hidden_paths)
    ]
    return [directory / WORK_DIRECTORY, directory / HOME_DIRECTORY, directory / TEMP_DIRECTORY, *granted_paths]


def _build_ruleset(program: str, directory: Path, permissions: AgentPermissions, hidden_paths: list[Path]) -> Ruleset:
    from landlockpy import AccessFS, AccessNet, Ruleset

    ruleset = Ruleset(handled_net=AccessNet.NONE, scoped=support.probe_landlock_scopes())
    readable: list[str | Path] = [
        *_SYSTEM_PATHS,
        *_list_installed_paths(program),
        *permissions.readable,
        directory / STDIN_FILE,
    ]
    candidate_profile.allow_reading(ruleset, [*candidate_profile.get_python_paths(), *readable], hidden_paths)
    file_rights = AccessFS.READ_FILE | AccessFS.WRITE_FILE | AccessFS.TRUNCATE | AccessFS.EXECUTE
    directory_rights = ruleset.handled_fs & ~(AccessFS.MAKE_CHAR | AccessFS.MAKE_BLOCK)
    outputs = (Path(os.devnull), directory / STDOUT_FILE, directory / STDERR_FILE)
    for path in (*outputs, *_list_writable_paths(directory, permissions, hidden_paths)):
        ruleset.allow_path(path, directory_rights if path.is_dir() else file_rights)
    return ruleset


def _list_dataset_caches() -> list[str]:
    from huggingface_hub import constants

    overridden = [os.environ["HF_DATASETS_CACHE"]] if os.environ.get("HF_DATASETS_CACHE") else []
    return [constants.HF_HOME, constants.HF_HUB_CACHE, constants.HF_XET_CACHE, *overridden]


def _list_bin_directories(*candidates: Path) -> set[Path]:
    """Return the directories named `bin` among `candidates` and PATH."""
    paths = (*candidates, *map(Path, os.get_exec_path()))
    return {path for path in paths if path.is_absolute() and path.name == "bin"}


def _list_installed_paths(program: str) -> Iterator[Path]:
    """Yield `program`, the programs on PATH, and their libraries.

    A `lib` beside a `bin` may be the user's source code, as in a project or a home directory. It is yielded whole only
    for a conda environment and for `program`'s own installation. Elsewhere, only `_PACKAGE_PATTERNS` are.
    """
    executable = Path(program).resolve()
    yield executable
    yield from [parent for parent in executable.parents if parent.name == "node_modules"][-1:]
    user_directories = (Path.home().resolve(), Path.cwd())
    for bin_directory in _list_bin_directories(Path(program).parent, executable.parent):
        yield bin_directory
        prefix = bin_directory.parent
        is_user_directory = any(path.is_relative_to(prefix.resolve()) for path in user_directories)
        if os.path.isdir(prefix / "conda-meta") or (bin_directory == executable.parent and not is_user_directory):  # noqa: PTH112 - never raises
            yield from (prefix / name for name in _LIBRARY_DIRECTORIES)
        for pattern in _PACKAGE_PATTERNS:
            yield from prefix.glob(pattern)


def _build_filter(features: support.KernelFeatures) -> bytes:
    """Return a denylist of the calls that bypass the file rules. Coding agents need most other system calls."""
    from seccompy import Action, CmpOp, Filter

    rules = Filter(Action.ALLOW)
    if not features.has_notifications:
        filters.ignore_attribute_changes(rules)
    filters.add_file_rules(rules, features)
    # A local daemon, such as Docker's, can read any file.
    rules.errno("socket", errno.EACCES, args=[(0, CmpOp.MASKED_EQ, socket.AF_UNIX, 0xFFFFFFFF)])
    # If the supervisor were killed, a listener of the agent's own could approve the brokered calls.
    rules.errno("seccomp", errno.EBUSY, args=[(1, CmpOp.MASKED_EQ, NEW_LISTENER_FLAG, NEW_LISTENER_FLAG)])
    for request in _INODE_IOCTL_REQUESTS:
        rules.errno("ioctl", errno.EPERM, args=[(1, CmpOp.MASKED_EQ, request, 0xFFFFFFFF)])
    for number in filters.resolve_syscalls(_UNAVAILABLE_SYSCALLS.split()):
        rules.errno(number, errno.ENOSYS)
    return _DENY_X32_PROGRAM + rules.program
