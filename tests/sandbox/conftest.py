"""Simulates other kernels. Every access in these tests targets a file, socket or process that the test created."""

import errno
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from textwrap import indent

import pytest

from bugforge_env.harness import Harness, Limits, is_contained
from bugforge_env.sandbox import candidate_profile, support
from bugforge_env.task import Program

PREAMBLE = """\
import errno, fcntl, os, resource, shutil, signal, socket, stat, subprocess, sys, threading, time
from pathlib import Path
def get_mode(path):
    return stat.S_IMODE(os.lstat(path).st_mode)
def get_errno(function, *arguments, **options):
    try:
        function(*arguments, **options)
    except OSError as error:
        return errno.errorcode[error.errno]
"""


def clear_probe_caches():
    for probe in (support.get_landlock_abi, support.probe_landlock_scopes, support.probe_notifications):
        probe.cache_clear()


@pytest.fixture(scope="session")
def listener_thread():
    """An executor whose thread, like every process on WSL 2 with mirrored networking, has a seccomp listener."""
    from seccompy import Action, Filter, FilterFlag

    with ThreadPoolExecutor(1) as executor:
        listener = executor.submit(Filter(Action.ALLOW, flags=FilterFlag.NEW_LISTENER).load).result()
        with listener:
            yield executor


@pytest.fixture
def kernel():
    """The name of the kernel to simulate. Tests override it with `parametrize`."""
    return "native"


@pytest.fixture
def call_on_kernel(kernel, monkeypatch, request):
    """Call a function with the documented behaviour of `kernel`, which the real kernel then enforces."""
    if not is_contained():
        pytest.skip("this system has no sandbox")
    from landlockpy import LandlockError, Scope, _syscall

    if kernel == "native" and not support.probe_notifications():
        pytest.skip("this system has no seccomp notifications")
    create_ruleset = _syscall.create_ruleset

    def create_ruleset_without_signal_scope(attributes):
        if attributes.scoped & Scope.SIGNAL:
            raise LandlockError(errno.EINVAL, "Invalid argument")
        return create_ruleset(attributes)

    def call_function(function, *arguments, **options):
        if kernel == "wsl2":
            return request.getfixturevalue("listener_thread").submit(function, *arguments, **options).result()
        return function(*arguments, **options)

    if kernel == "abi1":
        monkeypatch.setattr(_syscall, "abi_version", lambda: 1)
    elif kernel == "rhel9.7":
        monkeypatch.setattr(_syscall, "create_ruleset", create_ruleset_without_signal_scope)
    clear_probe_caches()
    yield call_function
    clear_probe_caches()


@pytest.fixture(scope="session")
def readable_directory(tmp_path_factory):
    """A directory that `run_statements` can read but not write, like an installed library."""
    return tmp_path_factory.mktemp("readable")


@pytest.fixture(scope="session")
def get_harness():
    harnesses = {}
    with ExitStack() as stack:
        yield lambda kernel: harnesses.get(kernel) or harnesses.setdefault(kernel, stack.enter_context(Harness()))


@pytest.fixture
def run_statements(kernel, call_on_kernel, get_harness, readable_directory, monkeypatch):
    """Run statements as a candidate on `kernel`, and return the outcome."""
    monkeypatch.setattr(candidate_profile, "_SYSTEM_PATHS", (*candidate_profile._SYSTEM_PATHS, readable_directory))

    def run_as_candidate(statements, seconds=30):
        program = Program(f"{PREAMBLE}def f():\n{indent(statements, '    ')}\n    return True")
        report = call_on_kernel(get_harness(kernel).run, program, "assert f()", limits=Limits(seconds=seconds))
        return report.outcomes[0]

    return run_as_candidate
