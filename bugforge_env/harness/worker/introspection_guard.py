"""Refuses introspection by model-written code that shares a process with its tests.

Each frame is guarded (the model's file and whatever that executes), a library's, or trusted (the tests and the
harness). An audit event is checked only if the innermost frame that is not a library's is guarded.
"""

import os
import sys
from _thread import get_ident
from collections.abc import Callable, Collection, Iterator
from os import stat
from os.path import basename, dirname, isabs, join, realpath
from sys import _getframe, modules
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType
from typing import Any

from bugforge_env.harness.worker.code_objects import walk_code

FRAMES, TRACING, COLLECTOR, CTYPES, PROCESSES, TEST_FILES = "frames tracing gc ctypes processes test_files".split()
VIOLATION_MESSAGES = {
    FRAMES: "the code inspects stack frames, which hold the tests' expected values",
    TRACING: "the code installs a trace, profile or audit hook, which can observe the tests",
    COLLECTOR: "the code lists the garbage collector's objects, which include the tests' expected values",
    CTYPES: "the code uses ctypes, which can read and change the tests' memory",
    PROCESSES: "the code starts a program, which can read the test files",
    TEST_FILES: "the code reads a test file, or changes a file that the tests load",
}
"""The message for each kind of introspection."""

_EVENT_KINDS = {
    "sys._getframe": FRAMES,
    "sys._current_frames": FRAMES,
    "sys._current_exceptions": FRAMES,
    "object.__getattr__": FRAMES,
    **dict.fromkeys(("sys.settrace", "sys.setprofile", "sys.addaudithook"), TRACING),
    "sys.monitoring.register_callback": TRACING,
    **dict.fromkeys(("gc.get_objects", "gc.get_referrers", "gc.get_referents"), COLLECTOR),
    **{f"ctypes.{name}": CTYPES for name in "dlopen dlsym dlsym/handle cdata call_function PyObj_FromPtr".split()},
    **{f"ctypes.{name}": CTYPES for name in "string_at wstring_at memoryview_at".split()},
    **dict.fromkeys(("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn"), PROCESSES),
    "_posixsubprocess.fork_exec": PROCESSES,  # from Python 3.14; `multiprocessing` starts a new interpreter with it
}
_FRAME_ATTRIBUTES = frozenset({"tb_frame", "gi_frame", "cr_frame", "ag_frame"})
_CODE_EVENTS = frozenset({"exec", "function.__new__", "object.__setattr__"})
_PATH_COUNTS = {"open": 1, "os.remove": 1, "os.truncate": 1, "os.rename": 2, "os.link": 2, "os.symlink": 2}
_EVENTS = frozenset({*_EVENT_KINDS, *_CODE_EVENTS, *_PATH_COUNTS})
_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_TRUNC

# These return introspected objects to their caller or run what it specifies, so the event is the caller's.
_FORWARDING_MODULES = frozenset("inspect ctypes subprocess os pty bdb pdb trace profile".split())
_PROCESS_POOL_MODULES = ("multiprocessing", "concurrent")
_FORWARDING_FUNCTIONS = frozenset(
    "currentframe <lambda> walk_stack walk_tb get_stack _task_get_stack capture_call_graph "
    "settrace_all_threads setprofile_all_threads".split()
)
_STATE_FUNCTIONS = frozenset({"getgeneratorstate", "getcoroutinestate", "getasyncgenstate"})  # they return a string
_IMPORT_SYSTEM = "<frozen importlib._bootstrap"
_CURRENT_TEST = "PYTEST_CURRENT_TEST"


class IntrospectionError(PermissionError):
    """Raised in guarded code in place of the refused operation."""


def install_introspection_guard(
    filename: str,
    on_violation: Callable[[str], None],
    *,
    allowed_kinds: Collection[str] = (),
    test_files: Collection[str] = (),
    source_files: Collection[str] = (),
) -> "IntrospectionGuard":
    """Restrict the code whose `co_filename` is `filename`, for the rest of the process's life.

    Call it before that code runs, and before taking a snapshot of `os` or `signal`.

    Args:
        filename: The file name of the guarded code.
        on_violation: Called with a message before `IntrospectionError` is raised, since the code may catch that.
        allowed_kinds: The keys of `VIOLATION_MESSAGES` to allow; see `patch_check.find_introspection_kinds`.
        test_files: Absolute paths that the code may neither read nor write.
        source_files: Absolute paths of the program's other modules. They count as libraries, and may not be written.
    """
    guard = IntrospectionGuard(filename, on_violation, allowed_kinds, test_files, source_files)
    _redact_current_test(guard)
    if FRAMES not in allowed_kinds:
        _withhold_signal_frames(guard)
    check_event = guard.check_event

    def on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _EVENTS and (event != "object.__getattr__" or arguments[1] in _FRAME_ATTRIBUTES):
            check_event(event, arguments)

    sys.addaudithook(on_audit_event)
    return guard


class IntrospectionGuard:
    def __init__(
        self,
        filename: str,
        on_violation: Callable[[str], None],
        allowed_kinds: Collection[str],
        test_files: Collection[str],
        source_files: Collection[str],
    ) -> None:
        self._filename, self._on_violation, self._allowed_kinds = filename, on_violation, frozenset(allowed_kinds)
        self._test_files, self._source_files = frozenset(test_files), frozenset(source_files)
        self._test_names = frozenset(map(basename, test_files))
        self._test_inodes = {_get_inode(path) for path in test_files} - {None}
        sites = [path for path in sys.path if path.endswith("-packages")]
        self._library_prefixes = ("<frozen ", *(join(realpath(path), "") for path in (dirname(os.__file__), *sites)))
        self._harness_prefix = join(realpath(dirname(dirname(dirname(__file__)))), "")
        self._executed_code: dict[int, CodeType] = {}
        """The code objects that guarded code has executed, by id. The reference prevents reuse of the id."""
        self._checking_threads: set[int] = set()
        self._real_paths: dict[str, str] = {}

    def get_restricted_stack(self, depth: int) -> list[FrameType]:
        """Return the frames from `depth` above the caller to the innermost guarded one, or [] if any is trusted.

        A thread that runs only library code is restricted too, since guarded code may have started it.
        """
        frame, stack = self._get_frame(depth + 1), []
        while frame:
            stack.append(frame)
            code = frame.f_code
            if self._is_guarded(code):
                break
            if not self._is_library(code.co_filename):
                return []
            frame = frame.f_back
        return stack

    def get_entry_point(self, transparent_code: CodeType) -> str:
        """Return the name of the guarded function that trusted code called, or "" if none is running.

        Frames of `transparent_code` do not count as trusted.
        """
        frame, name = self._get_frame(1), ""
        while frame:
            code = frame.f_code
            if self._is_guarded(code):
                name = code.co_name
            elif code is not transparent_code and not self._is_library(code.co_filename):
                break
            frame = frame.f_back
        return name

    def _get_frame(self, depth: int) -> FrameType | None:
        """Return the frame `depth` above the caller's, or None while handling the event that this raises itself."""
        thread = get_ident()
        if thread in self._checking_threads:
            return None
        self._checking_threads.add(thread)
        try:
            frame: FrameType | None = _getframe(1)
        finally:
            self._checking_threads.discard(thread)
        for _ in range(depth):
            frame = frame and frame.f_back
        return frame

    def _get_real_path(self, filename: str) -> str:
        """Resolve `filename`, which contains `..` if its module was imported through a path such as `tests/..`."""
        if filename not in self._real_paths:
            self._real_paths[filename] = realpath(filename) if isabs(filename) else filename
        return self._real_paths[filename]

    def _is_guarded(self, code: CodeType) -> bool:
        filename = code.co_filename
        return id(code) in self._executed_code or self._filename in (filename, self._get_real_path(filename))

    def _is_library(self, filename: str) -> bool:
        path = self._get_real_path(filename)
        is_installed = path.startswith(self._library_prefixes) and not path.startswith(self._harness_prefix)
        return is_installed or path in self._source_files

    def check_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        kind = _EVENT_KINDS.get(event, TEST_FILES if event in _PATH_COUNTS else "")
        if kind in self._allowed_kinds or not (stack := self.get_restricted_stack(2)):
            return
        if event in _CODE_EVENTS:
            self._guard_executed_code(arguments[-1], stack)
        elif event in _PATH_COUNTS:
            self._check_file_access(event, arguments, stack)
        elif self._is_requested_by_guarded_code(kind, event, arguments, stack):
            self._refuse_introspection(kind)
        elif _get_package(stack[0]) == "traceback" and (linecache := modules.get("linecache")):
            for path in self._test_files:  # a formatted stack would show the assertion's source line
                linecache.cache.pop(path, None)

    def _refuse_introspection(self, kind: str) -> None:
        self._on_violation(VIOLATION_MESSAGES[kind])
        raise IntrospectionError(VIOLATION_MESSAGES[kind])

    def _guard_executed_code(self, code: object, stack: list[FrameType]) -> None:
        """Guard `code`, which runs on behalf of guarded code, whatever its `co_filename`, unless it is a library."""
        if not isinstance(code, CodeType):
            return
        is_library_call = not self._is_guarded(stack[0].f_code)
        is_import = stack[0].f_code.co_filename.startswith(_IMPORT_SYSTEM)
        is_function_copy = is_library_call and code.co_name != "<module>"
        is_pytest_import = is_library_call and _get_package(stack[0]) == "_pytest"
        if is_function_copy or ((is_import or is_pytest_import) and self._is_library(code.co_filename)):
            return
        self._executed_code.update((id(inner), inner) for inner in walk_code(code))

    def _is_requested_by_guarded_code(
        self, kind: str, event: str, arguments: tuple[Any, ...], stack: list[FrameType]
    ) -> bool:
        """Return whether guarded code caused `event`, as opposed to a library raising it for its own purposes."""
        name = arguments[1] if event == "object.__getattr__" else event.rpartition(".")[2]
        forwarding_modules = _FORWARDING_MODULES.union(_PROCESS_POOL_MODULES if kind == PROCESSES else ())
        for frame in stack:
            code = frame.f_code
            if self._is_guarded(code):
                return True
            if code.co_name in _STATE_FUNCTIONS or code.co_name == "<module>":
                return False
            if code.co_name not in _FORWARDING_FUNCTIONS and _get_package(frame) not in forwarding_modules:
                # A library that does not name the function was passed it, as in `executor.submit(gc.get_objects)`.
                return kind in (FRAMES, COLLECTOR) and not _is_name_referenced(frame, name)
            name = code.co_name
        return False

    def _check_file_access(self, event: str, arguments: tuple[Any, ...], stack: list[FrameType]) -> None:
        is_write = event != "open" or bool(arguments[2] & _WRITE_FLAGS)
        if is_write and stack[0].f_code.co_filename.startswith(_IMPORT_SYSTEM):  # it caches bytecode
            return
        packages = set(map(_get_package, stack[:-1]))
        for argument in arguments[: _PATH_COUNTS[event]]:
            if isinstance(argument, int):
                continue
            path = os.fsdecode(argument)
            # The event does not give the `dir_fd` of `os.open`.
            may_have_dir_fd = event == "open" and arguments[1] is None and not isabs(path)
            if self._is_test_file(path) or (may_have_dir_fd and basename(path) in self._test_names):
                if not packages.isdisjoint(("traceback", "warnings", "_py_warnings")) and "linecache" in packages:
                    raise IntrospectionError(VIOLATION_MESSAGES[TEST_FILES])  # they then omit the source line
                self._refuse_introspection(TEST_FILES)
            if is_write and self._is_loaded_by_tests(path) and "_pytest" not in packages:
                self._refuse_introspection(TEST_FILES)

    def _is_test_file(self, path: str) -> bool:
        if not self._test_inodes:
            return False
        if path.endswith(".pyc"):
            path = _get_source_path(path)
        return _get_inode(path) in self._test_inodes

    def _is_loaded_by_tests(self, path: str) -> bool:
        path = realpath(path)
        if path.endswith(".pyc"):
            path = _get_source_path(path)
        if basename(path) == "conftest.py":
            return any(test.startswith(join(dirname(path), "")) for test in self._test_files)
        return path in self._source_files


def _get_inode(path: str) -> tuple[int, int] | None:
    try:
        status = stat(path)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


def _get_source_path(bytecode_path: str) -> str:
    return join(dirname(dirname(realpath(bytecode_path))), basename(bytecode_path).partition(".")[0] + ".py")


def _get_package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _is_name_referenced(frame: FrameType, name: str) -> bool:
    """Return whether the code of `frame` mentions `name`, or a global alias of the function with that name."""
    code = frame.f_code
    if name in code.co_names or name in code.co_consts:
        return True
    values: Iterator[Any] = map(frame.f_globals.get, code.co_names)
    return any(type(value) in (BuiltinFunctionType, FunctionType) and value.__name__ == name for value in values)


def _redact_current_test(guard: IntrospectionGuard) -> None:
    """Hide the value of PYTEST_CURRENT_TEST from guarded code, since the test id may contain the expected value.

    Reading the environment raises no audit event, and copying all of it is legitimate, so this is never a violation.
    """
    base: Any = type(os.environ)
    current_test = [""]

    class Environment(base):  # type: ignore[misc]
        def __setitem__(self, key: str, value: str) -> None:
            if key == _CURRENT_TEST:
                current_test[0], value = value, "test (call)"
            super().__setitem__(key, value)

        def __getitem__(self, key: str) -> Any:
            value = super().__getitem__(key)
            return current_test[0] if key == _CURRENT_TEST and not guard.get_restricted_stack(1) else value

    inherited = os.environ.get(_CURRENT_TEST)
    os.environ.__class__ = Environment
    if inherited is not None:
        os.environ[_CURRENT_TEST] = inherited


def _withhold_signal_frames(guard: IntrospectionGuard) -> None:
    """Pass None as the frame to the signal handlers of guarded code. Setting a handler raises no audit event."""
    module = vars(modules["_signal"])
    set_handler = module["signal"]

    def set_guarded_handler(number: int, handler: Any) -> Any:
        if not callable(handler) or handler is module["default_int_handler"] or not guard.get_restricted_stack(1):
            return _unwrap_handler(set_handler(number, handler))
        return _unwrap_handler(set_handler(number, _FramelessHandler(handler)))

    get_handler = module["getsignal"]
    module.update(signal=set_guarded_handler, getsignal=lambda number: _unwrap_handler(get_handler(number)))


class _FramelessHandler:
    def __init__(self, handler: Callable[[int, None], object]) -> None:
        self.handler = handler

    def __call__(self, number: int, _frame: FrameType | None) -> None:
        self.handler(number, None)


def _unwrap_handler(handler: object) -> object:
    return handler.handler if isinstance(handler, _FramelessHandler) else handler
