"""Records the result of each of a project's tests."""

import os
import sys
from collections.abc import Iterator
from os import getpid
from time import perf_counter, process_time
from traceback import walk_tb
from typing import Any

from bugforge_env.harness.worker.failures import format_value, omit_traceback
from bugforge_env.harness.worker.obstacles import encode_accesses, find_obstacle, reset_obstacles
from bugforge_env.harness.worker.project_protocol import (
    FILE_SEPARATOR,
    FIRST_TEST,
    LOAD_ACCESSES,
    PATH_SEPARATOR,
    SECRET,
    STARTED,
    TERMINATED,
)
from bugforge_env.harness.worker.protocol import SharedMemoryBuffer, escape_separators

_SKIP_REASON = "it is skipped"


class TestRecorder:
    def __init__(
        self, buffer: SharedMemoryBuffer, copy_directory: str, secret_files: list[str], *, records_accesses: bool
    ) -> None:
        self._buffer, self._copy_prefix = buffer, copy_directory + os.sep
        self._unit, self._pid, self._start_time, self._start_cpu_time = 0, 0, 0.0, 0.0
        self._status = self._reason = ""
        self._error: BaseException | None = None
        self._last_error: BaseException | None = None
        self._comparison: tuple[str, Any, Any] | None = None
        self._records_accesses, self._secret_files = records_accesses, frozenset(secret_files)
        self._opened_secrets: dict[str, None] = {}
        if records_accesses:
            reset_obstacles(self._copy_prefix)
            if secret_files:
                sys.addaudithook(self._record_secret_access)

    def begin_test(self, unit: int, name: str) -> None:
        self._buffer.begin_unit(unit)
        self._buffer.append_record(STARTED, escape_separators(name))
        self._status = self._reason = ""
        self._error = self._last_error = self._comparison = None
        self._unit, self._pid, self._start_time, self._start_cpu_time = unit, getpid(), perf_counter(), process_time()

    def run_item(self, item: Any, next_item: Any) -> None:
        item.repr_failure = item._repr_failure_py = omit_traceback
        try:
            item.config.hook.pytest_runtest_protocol(item=item, nextitem=next_item)
        except BaseException as error:  # such as pytest.exit()
            self._status, self._error = "failed", error
        if getpid() != self._pid:  # the code forked, and only the original process may report
            os._exit(0)

    def run_unrecorded(self, item: Any) -> bool:
        """Run `item` without recording a result, and return whether it passed."""
        self._buffer.begin_unit(self._unit + 1 if self._unit else FIRST_TEST)
        self._status, self._pid = "", getpid()
        self.run_item(item, None)
        return self._status == "passed"

    def watch_comparisons(self) -> None:
        """Record the operands of a failed comparison, in place of pytest's slow diff."""
        if helpers := sys.modules.get("_pytest.assertion.util"):
            vars(helpers)["_reprcompare"] = self._record_comparison

    def _record_comparison(self, operator: str, left: Any, right: Any) -> None:
        self._comparison = self._comparison or (operator, left, right)

    def record_call(self, call: Any) -> None:
        self._last_error = call.excinfo and call.excinfo.value

    def record_report(self, report: Any) -> None:
        if self._status == "failed":
            return
        if report.failed:
            self._status, self._error = "failed", self._last_error
        elif hasattr(report, "wasxfail") or report.skipped:
            if not hasattr(report, "context"):  # a skipped subtest does not skip the test
                self._status = "skipped"
                self._reason = "it is expected to fail" if hasattr(report, "wasxfail") else _SKIP_REASON
        elif report.when == "call":
            self._status = self._status or "passed"

    def _record_secret_access(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and isinstance(arguments[0], (str, os.PathLike)):
            path = os.path.abspath(arguments[0]).removeprefix(self._copy_prefix)
            if path in self._secret_files and path.isprintable():
                self._opened_secrets[path] = None

    def _pop_accesses(self, error: BaseException | None) -> str:
        """Return the accesses since the last call, in the format of `encode_accesses`."""
        if not self._records_accesses:
            return ""
        rows = [encode_accesses(error), *(f"{SECRET}\t{path}\t0\t" for path in self._opened_secrets)]
        self._opened_secrets.clear()
        reset_obstacles(self._copy_prefix)
        return escape_separators("\n".join(filter(None, rows)))

    def record_load_accesses(self) -> None:
        if accesses := self._pop_accesses(None):
            self._buffer.append_record(LOAD_ACCESSES, accesses)

    def end_test(self) -> bool:
        """Record the current test's result, and return whether it passed."""
        status, seconds = self._status or "skipped", str(perf_counter() - self._start_time)
        message, expected, actual, locations = self._reason, "", "", ""
        cpu_seconds, obstacle, limit = str(process_time() - self._start_cpu_time), "", ""
        if status == "failed" and (error := _unwrap_doctest_error(self._error)):
            message = _format_error(error).replace(self._copy_prefix, "")
            obstacle = escape_separators(find_obstacle(error))
            limit = "memory" * isinstance(error, MemoryError)
            if not isinstance(error, AssertionError) and type(error).__name__ not in ("Failed", "DocTestFailure"):
                status = "error"
            elif self._comparison and self._comparison[0] in ("==", "is"):
                actual, expected = map(format_value, self._comparison[1:])
            lines = dict(_list_project_locations(error, self._copy_prefix))
            locations = FILE_SEPARATOR.join(
                f"{escape_separators(path)}{PATH_SEPARATOR}{line}" for path, line in lines.items()
            )
        accesses = self._pop_accesses(self._error)
        self._buffer.append_record(
            status, seconds, cpu_seconds, message, expected, actual, locations, obstacle, limit, accesses
        )
        return status == "passed"

    def record_skipped_file(self, name: str) -> None:
        self._buffer.append_record(STARTED, escape_separators(name))
        self._buffer.append_record("skipped", "0", "0", _SKIP_REASON, *[""] * 6)

    def record_termination(self, status: int) -> None:
        """Record that the child that ran the tests ended with the wait `status`, if it did not finish the job."""
        if self._buffer.unit >= FIRST_TEST and not self._buffer.is_finished:
            number = os.WTERMSIG(status) if os.WIFSIGNALED(status) else 0
            self._buffer.append_record(TERMINATED, str(number), str(os.WEXITSTATUS(status)))


def _unwrap_doctest_error(error: BaseException | None) -> BaseException | None:
    wrapped = getattr(error, "exc_info", None) if type(error).__name__ == "UnexpectedException" else None
    return wrapped[1] if wrapped else error


def _format_error(error: BaseException) -> str:
    text = format_value(getattr(error, "got", error) if type(error).__name__ == "DocTestFailure" else error, str)
    return f"{escape_separators(type(error).__name__)}: {text.strip()}".removesuffix(": ")


def _list_project_locations(error: BaseException, copy_prefix: str) -> Iterator[tuple[str, int]]:
    """Yield the path and line of each traceback entry in the project, the innermost last."""
    for frame, line in walk_tb(error.__traceback__):
        if frame.f_code.co_filename.startswith(copy_prefix):
            yield frame.f_code.co_filename[len(copy_prefix) :], line or 0


def describe_collection_error(error: BaseException, copy_directory: str) -> str:
    """Return the cause of a failed collection, which pytest wraps in its own exceptions."""
    while type(error).__name__ in ("CollectError", "ConftestImportFailure") and error.__cause__:
        error = error.__cause__
    copy_prefix = copy_directory + os.sep
    if isinstance(error, SyntaxError) and error.filename:
        return f"SyntaxError: {error.msg} ({error.filename.removeprefix(copy_prefix)}, line {error.lineno})"
    location = "".join(
        f" ({path}, line {line})" for path, line in list(_list_project_locations(error, copy_prefix))[-1:]
    )
    return _format_error(error).replace(copy_prefix, "") + location
