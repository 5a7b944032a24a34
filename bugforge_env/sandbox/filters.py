"""Seccomp rules that the profiles share. The first rule that matches a system call decides it."""

import errno
import os
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from bugforge_env.sandbox.broker import ATTRIBUTE_SYSCALLS, REPARENTING_SYSCALLS
from bugforge_env.sandbox.support import KernelFeatures

if TYPE_CHECKING:
    from seccompy import Filter

_REPARENTING_ABI, _TRUNCATE_ABI = 2, 3
_ALLOWED_SYSCALLS = """
    read write close fstat newfstatat stat lstat statx lseek mmap mprotect munmap brk mremap madvise msync mincore
    futex rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigtimedwait rt_sigsuspend sigaltstack
    setitimer getitimer alarm pause getpid gettid getppid getpgrp getpgid getsid getuid geteuid getgid getegid getgroups
    getresuid getresgid pread64 pwrite64 readv writev preadv pwritev preadv2 pwritev2 sendfile copy_file_range
    access faccessat faccessat2 getdents getdents64 getcwd chdir fchdir readlink readlinkat statfs fstatfs
    mkdir mkdirat rmdir rename renameat renameat2 link linkat symlink symlinkat unlink unlinkat creat mknod mknodat
    umask ftruncate fsync fdatasync flock fadvise64 getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr
    pipe pipe2 dup dup2 dup3 close_range poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait
    epoll_pwait epoll_pwait2 eventfd eventfd2 timerfd_create timerfd_settime timerfd_gettime
    sendto recvfrom sendmsg recvmsg shutdown getsockname getpeername getsockopt setsockopt
    nanosleep clock_nanosleep clock_gettime clock_getres gettimeofday time times getrusage getrlimit setrlimit
    sched_yield sched_getaffinity getpriority getcpu getrandom uname sysinfo arch_prctl rseq membarrier
    set_tid_address set_robust_list restart_syscall fork vfork execve wait4 waitid exit exit_group
    open openat truncate
"""
_DENIED_SYSCALLS = "socket connect bind setsid setpgid ptrace kill tkill tgkill"
_CLONE_NAMESPACE_FLAGS = 0x7E020000
# Excludes F_SETOWN, F_SETSIG and leases, which make the kernel signal other processes.
_FCNTL_COMMANDS = (0, 1, 2, 3, 4, 5, 6, 7, 36, 37, 38, 1030, 1032)
_IOCTL_REQUESTS = (0x5401, 0x5413, 0x541B, 0x5421, 0x5450, 0x5451)  # TCGETS TIOCGWINSZ FIONREAD FIONBIO FIO(N)CLEX


def resolve_syscalls(names: Iterable[str]) -> dict[int, str]:
    """Return `names` by system call number, without those that this architecture lacks: Arm64 has no legacy calls."""
    from seccompy import syscall_nr

    resolved = {}
    for name in names:
        with suppress(ValueError):
            resolved[syscall_nr(name)] = name
    return resolved


def get_brokered_syscalls(features: KernelFeatures) -> dict[int, str]:
    """Return the system calls that `FileBroker` performs, by number. Empty if there are no seccomp notifications."""
    if not features.has_notifications:
        return {}
    reparenting = REPARENTING_SYSCALLS if features.landlock_abi < _REPARENTING_ABI else {}
    return resolve_syscalls([*ATTRIBUTE_SYSCALLS, *reparenting])


def add_file_rules(rules: Filter, features: KernelFeatures) -> None:
    """Restrict the changes to files that Landlock does not. Without a broker, attribute changes fail with EPERM."""
    from seccompy import CmpOp

    for number in get_brokered_syscalls(features):
        rules.notify(number)
    for number in resolve_syscalls(ATTRIBUTE_SYSCALLS):
        rules.errno(number, errno.EPERM)
    if features.landlock_abi < _TRUNCATE_ABI:  # Landlock then lets any readable file be truncated
        rules.errno("truncate", errno.EACCES)
        rules.errno("openat2", errno.ENOSYS)
        for number, name in resolve_syscalls(("open", "openat")).items():
            flags_index, mask = 1 if name == "open" else 2, os.O_TRUNC | os.O_ACCMODE
            for flags in (os.O_TRUNC | os.O_RDONLY, mask):  # the two access modes that need no write permission
                rules.errno(number, errno.EACCES, args=[(flags_index, CmpOp.MASKED_EQ, flags, mask)])


def ignore_attribute_changes(rules: Filter) -> None:
    """Make attribute changes succeed without effect. For programs that cannot run with EPERM, such as `git init`."""
    from seccompy import CmpOp

    # `Path.touch` creates its file only if this call, with a path and no times, fails.
    rules.errno("utimensat", errno.EPERM, args=[(1, CmpOp.NE, 0), (2, CmpOp.EQ, 0)])
    for number in resolve_syscalls(ATTRIBUTE_SYSCALLS):
        rules.errno(number, 0)


def add_candidate_rules(rules: Filter, features: KernelFeatures) -> None:
    """Add the allowlist for code under test. Rules that are already in `rules` take precedence."""
    import socket

    from seccompy import CmpOp

    add_file_rules(rules, features)
    for number in resolve_syscalls(_ALLOWED_SYSCALLS.split()):
        rules.allow(number)
    rules.allow("clone", args=[(0, CmpOp.MASKED_EQ, 0, _CLONE_NAMESPACE_FLAGS)])
    rules.allow("prlimit64", args={0: 0})
    # A datagram socket pair could send to any named socket.
    rules.allow("socketpair", args=[(0, CmpOp.EQ, socket.AF_UNIX), (1, CmpOp.MASKED_EQ, socket.SOCK_STREAM, 0xF)])
    for command in _FCNTL_COMMANDS:
        rules.allow("fcntl", args={1: command})
    for request in _IOCTL_REQUESTS:
        rules.allow("ioctl", args={1: request})
    rules.errno("ioctl", errno.ENOTTY)
    if features.has_signal_scope:  # Landlock then confines signals to the domain
        for name in ("kill", "tkill", "tgkill"):
            rules.allow(name)
    for number in resolve_syscalls(_DENIED_SYSCALLS.split()):
        rules.errno(number, errno.EPERM)
