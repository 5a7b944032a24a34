"""The processes of a worker.

The supervisor stays outside the sandbox. Its child, the fork server, is sandboxed and forks one runner after another.
Neither reads a job, so no runner inherits the job of an earlier one. In the isolated mode a second fork server, which
never maps the shared memory, forks the processes of the code.
"""

import gc
import os
import site
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from os import _exit, close, read, write
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

from bugforge_env.harness.worker.protocol import DONE, READY, RUN, SharedMemoryBuffer
from bugforge_env.sandbox import kernel
from bugforge_env.sandbox.supervisor import adapt_standard_library, fork_sandboxed

if TYPE_CHECKING:
    from bugforge_env.harness.worker.isolation.candidate import CandidateServer

_SIZE_CLASSES = range(2, 480, 16)  # one `bytes` length for each size class of Python's small-object allocator
_MAX_FREE_BLOCKS = 5_000
_Action = Callable[[], object]


class JobRunner(Protocol):
    def __init__(self, buffer: SharedMemoryBuffer, settings: dict[str, Any]) -> None: ...

    def warm_up(self, serve: Callable[[], object]) -> None: ...

    def run_job(self, pipes: tuple[int, ...] = ()) -> bool: ...


def run_worker(
    runner_class: type[JobRunner],
    candidate_server_class: "type[CandidateServer] | None",
    directory: str,
    settings: dict[str, Any],
) -> NoReturn:
    """Run the worker whose files are in `directory`. Only the isolated mode has a `candidate_server_class`."""
    os.chdir(os.path.join(directory, "scratch"))
    if "pipes" not in settings:
        _run_single_job(runner_class, directory, settings)
    control = candidate_server_class.create_control_channel() if candidate_server_class else ()
    process_index = fork_sandboxed(directory, settings | {"pipes": (*settings["pipes"], *control)}, 2 if control else 1)
    if candidate_server_class and control and process_index == 1:
        _serve_candidates(candidate_server_class, control[1], settings)
    _serve_jobs(settings | {"control": control[:1]}, runner_class)


def _run_single_job(runner_class: type[JobRunner], directory: str, settings: dict[str, Any]) -> NoReturn:
    """Run one job in this process, on a system without `fork`."""
    with open(os.path.join(directory, "buffer"), "r+b") as file:
        _preload_modules(settings)
        runner = runner_class(SharedMemoryBuffer(file.fileno()), settings)
    _detach_standard_streams()
    runner.run_job()
    _exit(0)


def _serve_candidates(server_class: "type[CandidateServer]", control: int, settings: dict[str, Any]) -> NoReturn:
    kernel.close_descriptors_except(control)
    _preload_modules(settings | {"preload": settings["code_preload"]})
    server = server_class(control)
    server.warm_up()
    _detach_standard_streams()
    _serve_forks(server.open_channel, server.run_candidate, server.close_channel, control)


def _preload_modules(settings: dict[str, Any]) -> None:
    site.setquit()
    site.sethelper()
    for name in settings["preload"]:
        with suppress(Exception):  # a job that needs the module raises the same error, and reports it
            import_module(name)
    if settings["ruleset"] is not None:
        adapt_standard_library()


def _detach_standard_streams() -> None:
    null_descriptor = os.open(os.devnull, os.O_RDWR)
    for descriptor in range(3):
        os.dup2(null_descriptor, descriptor)
    close(null_descriptor)


def _serve_jobs(settings: dict[str, Any], runner_class: type[JobRunner]) -> NoReturn:
    command_pipe, reply_pipe, exit_status_pipe = settings["pipes"]
    _preload_modules(settings)
    runner = runner_class(SharedMemoryBuffer(settings["buffer"]), settings)
    _detach_standard_streams()
    # `mmap` keeps a copy of the buffer's descriptor. Through either one the code could write verdicts.
    kernel.close_descriptors_except(command_pipe, reply_pipe, exit_status_pipe, *settings["control"])

    def run_jobs() -> None:
        while read(command_pipe, 1) == RUN and runner.run_job((command_pipe, reply_pipe)):
            write(reply_pipe, DONE)

    def serve_jobs() -> None:
        os.write(exit_status_pipe, READY + os.getpgrp().to_bytes(4, "big"))
        _serve_forks(_do_nothing, run_jobs, _do_nothing, exit_status_pipe)

    runner.warm_up(serve_jobs)
    _exit(1)


def _do_nothing() -> None:
    pass


def _serve_forks(before_fork: _Action, run_child: _Action, after_fork: _Action, exit_status_pipe: int) -> NoReturn:
    """Call `run_child` in one fork after another, and write each child's wait status to `exit_status_pipe`.

    `before_fork` and `after_fork` run in this process. A child that leaves orphan processes ends the loop.
    """
    fork = kernel.get_raw_fork()
    gc.collect()
    gc.freeze()  # otherwise a garbage collection in a child copies every page
    _padding = _fill_free_blocks()
    while True:
        before_fork()
        if not (child_pid := fork()):
            try:
                close(exit_status_pipe)
                run_child()
            finally:
                _exit(0)
        if child_pid < 0:
            _exit(1)
        after_fork()
        status = os.waitpid(child_pid, 0)[1]
        has_orphans = kernel.has_children()
        write(exit_status_pipe, bytes((status & 0x7F, status >> 8 & 0xFF, has_orphans)))
        if has_orphans:
            _exit(0)  # the caller then stops the supervisor, which kills the orphans


def _fill_free_blocks() -> list[bytes]:
    """Allocate the free blocks between existing objects, and return the allocations.

    Otherwise a runner allocates its new objects in those blocks, and copies a page for every few objects.
    """
    padding = []
    for size in _SIZE_CLASSES:
        run_length = last_address = 0
        for _ in range(_MAX_FREE_BLOCKS):
            padding.append(block := bytes(size))
            run_length, last_address = (run_length + 1) * (0 < id(block) - last_address < size + 64), id(block)
            if run_length > 12:  # this many adjacent blocks come from a new pool
                break
    return padding
