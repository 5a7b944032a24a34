"""Detects failures that the sandbox or a missing input caused.

`find_obstacle` names a definite cause. `encode_accesses` lists all the evidence, including errors that the code
handled, for a caller that can compare it with the user's own environment.
"""

import errno
import os
import sys
from types import FrameType
from typing import Any

NETWORK, REFUSED, STDIN, ARGUMENTS, MEMORY = "network", "refused", "stdin", "arguments", "memory"
FILE, GLOB, VARIABLE, PROGRAM, MODULE = "file", "glob", "variable", "program", "module"
ACCESS_DESCRIPTIONS = {
    NETWORK: "it needs the network",
    REFUSED: "it needs what the sandbox refuses ({})",
    STDIN: "it reads standard input",
    ARGUMENTS: "it needs command-line arguments",
    MEMORY: "it needs more memory than the limit",
    FILE: "it needs the file {}",
    GLOB: "it needs the files {}",
    VARIABLE: "it needs the environment variable {}",
    PROGRAM: "it needs the program {}",
    MODULE: "it needs the module {}, which is not installed",
}

_DEFINITE_KINDS = (NETWORK, REFUSED)
_REFUSAL_ERRNOS = (errno.EACCES, errno.EPERM, errno.ENOSYS, errno.EFBIG)
_CLASSIFIED_TYPES = (OSError, KeyError, ImportError, SystemExit, MemoryError, RuntimeError)
_ORDINARY_TYPES = (AssertionError, TypeError, IndexError, ValueError, AttributeError, NameError, UnboundLocalError)
_STANDARD_LIBRARY = (os.path.dirname(os.__file__), os.path.dirname(os.path.realpath(os.__file__)))
_LIBRARY_PREFIXES = ("<frozen", "<string>", *_STANDARD_LIBRARY, os.path.dirname(os.path.dirname(__file__)))
# These modules turn an error into a return value, as `os.path.exists` and `os.environ.get` do.
_LOOKUP_MODULES = frozenset(
    "os genericpath posixpath pathlib glob shutil configparser collections dotenv subprocess getpass".split()
)
_NETWORK_EVENTS = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")
_SHELL_BUILTINS = ("cd", "command", "exit", "export", "for", "if", "set", "type", "while")
_INTERNET_FAMILIES = (-1, 2, 10)
_RAISE_OPCODE = compile("raise", "", "exec").co_code[-2]
_ORIGINAL_STDIN = sys.__stdin__
_MONITORING_TOOL = 3
_MAX_ACCESSES = 32
_MAX_RESOURCE_CHARS = 300

_accesses: dict[tuple[str, str, int], None] = {}
"""The kind, resource and line of each failed access since `reset_obstacles`, in order."""
_filename = _working_directory = ""
_is_installed = _is_auditing = False


def reset_obstacles(filename: str, *, audits: bool = True) -> None:
    """Discard the recorded accesses, and record new ones with their line in `filename`. With "", record none.

    The hooks are installed on first use, so they add no overhead to a process that never passes a `filename`.
    Without `audits`, only exceptions need to be watched.
    """
    global _filename, _working_directory, _is_installed, _is_auditing
    _accesses.clear()
    _filename = filename
    if filename and audits and not _is_auditing:
        _is_auditing = True
        sys.addaudithook(_on_audit_event)
    if filename and not _is_installed:
        _is_installed, _working_directory = True, os.getcwd()
        if monitoring := getattr(sys, "monitoring", None):  # from Python 3.12
            monitoring.use_tool_id(_MONITORING_TOOL, "bugforge obstacles")
            monitoring.register_callback(_MONITORING_TOOL, monitoring.events.RAISE, _on_raise)
            monitoring.set_events(_MONITORING_TOOL, monitoring.events.RAISE)


def describe_obstacles(error: BaseException | None) -> tuple[str, str]:
    """Return `find_obstacle(error)` and `encode_accesses(error)`, quickly for an ordinary failure."""
    if type(error) in _ORDINARY_TYPES and error and not (_accesses or error.__context__ or error.__cause__):
        return "", ""
    return find_obstacle(error), encode_accesses(error)


def find_obstacle(error: BaseException | None) -> str:
    """Return how the sandbox caused `error` or an exception in its chain, or "" if it did not."""
    for kind, resource in _classify_chain(error):
        if kind in _DEFINITE_KINDS:
            return ACCESS_DESCRIPTIONS[kind].format(resource)
    return ""


def encode_accesses(error: BaseException | None) -> str:
    """Return a tab-separated row for each recorded access: its kind, resource, line, and "1" if it caused `error`."""
    if _filename and not hasattr(sys, "monitoring"):  # a project's Python before 3.12 reports no exception
        _accesses.update(dict.fromkeys((*cause, 0) for cause in _classify_chain(error)))
    if not _accesses:
        return ""
    causes = _classify_chain(error)
    rows = [(kind, resource, str(line), "1" * ((kind, resource) in causes)) for kind, resource, line in list(_accesses)]
    return "\n".join("\t".join(row) for row in rows)


def _classify_chain(error: BaseException | None) -> list[tuple[str, str]]:
    chain: list[BaseException] = []
    while error is not None and not any(error is seen for seen in chain):
        chain.append(error)
        error = BaseException.__cause__.__get__(error) or BaseException.__context__.__get__(error)  # type: ignore[union-attr]
    return [access for access in map(_classify_error, chain) if access]


def _classify_error(error: Any) -> tuple[str, str] | None:
    """Return the kind and resource of the access that raised `error`, or None if no access did."""
    if not issubclass(type(error), _CLASSIFIED_TYPES) or type(error).__module__ not in ("builtins", "socket"):
        return None
    if not (traceback := error.__traceback__):
        return None
    while traceback.tb_next:
        traceback = traceback.tb_next
    frame = traceback.tb_frame
    module = _get_module(frame)
    is_explicit = frame.f_code.co_code[traceback.tb_lasti] == _RAISE_OPCODE
    if is_explicit and (module == "unittest" or _is_user_frame(frame)):  # a mock, or the code's own `raise`
        return None
    if isinstance(error, OSError):
        return _classify_os_error(error, module)
    if isinstance(error, KeyError) and module == "os" and frame.f_code.co_name == "__getitem__":
        return VARIABLE, _format_resource(error.args[0])
    if isinstance(error, ModuleNotFoundError) and error.name:
        return MODULE, _format_resource(error.name)
    if isinstance(error, MemoryError):
        return MEMORY, ""
    if type(error) is RuntimeError and (module, frame.f_code.co_name, is_explicit) == ("threading", "start", False):
        return REFUSED, "a further thread"
    if isinstance(error, SystemExit) and module == "argparse" and _parses_process_arguments(error):
        return ARGUMENTS, ""
    return None


def _classify_os_error(error: OSError, module: str) -> tuple[str, str] | None:
    path = _get_relative_path(error.filename)
    if type(error).__name__ in ("gaierror", "herror") or (module == "socket" and error.errno in _REFUSAL_ERRNOS):
        return NETWORK, ""
    if error.errno == errno.ENOENT and path:
        return (PROGRAM if module == "subprocess" else FILE), path
    # Inside the working directory, EACCES comes from a file mode that the code or its test set.
    is_own_mode = error.errno == errno.EACCES and error.filename and not path.startswith((os.sep, os.pardir))
    if error.errno in _REFUSAL_ERRNOS and not is_own_mode:
        return REFUSED, f"{os.strerror(error.errno)}: {path}".removesuffix(": ")
    return None


def _parses_process_arguments(error: BaseException) -> bool:
    """Return whether argparse exited with `error` while it parsed `sys.argv`, and not an explicit list."""
    traceback = error.__traceback__
    while traceback:
        if traceback.tb_frame.f_code.co_name == "parse_args":
            return traceback.tb_frame.f_locals.get("args", ()) is None
        traceback = traceback.tb_next
    return False


def _get_relative_path(path: Any) -> str:
    """Return `path`, relative if it is in the working directory. Return "" for a temporary file or a descriptor."""
    if not isinstance(path, (str, bytes, os.PathLike)):
        return ""
    root = _working_directory or os.getcwd()
    relative = os.path.normpath(os.fsdecode(path)).removeprefix(root + os.sep)
    top = relative.partition(os.sep)[0]
    is_temporary = top.startswith("pytest-of-") or (top.startswith("tmp") and len(top.partition(".")[0]) == 11)
    return "" if is_temporary else _format_resource(os.curdir if relative == root else relative)


def _format_resource(resource: object) -> str:
    text = os.fsdecode(resource) if isinstance(resource, (str, bytes)) else ""
    return "".join(character if character.isprintable() else "?" for character in text[:_MAX_RESOURCE_CHARS])


def _get_module(frame: FrameType) -> str:
    name = frame.f_globals.get("__name__")
    return name.partition(".")[0] if type(name) is str and not _is_user_frame(frame) else ""


def _is_user_frame(frame: FrameType) -> bool:
    filename = frame.f_code.co_filename
    return not (filename.startswith(_LIBRARY_PREFIXES) or "-packages" + os.sep in filename)


def _record_access(kind: str, resource: str, frame: FrameType | None) -> None:
    """Record an access made in `frame`, unless a library made it for its own purposes."""
    while frame and not _is_user_frame(frame):
        if kind == FILE and (_get_module(frame), frame.f_code.co_name) == ("shutil", "which"):
            kind, resource = PROGRAM, os.path.basename(resource)
        is_import = frame.f_code.co_filename.startswith("<frozen importlib")
        if is_import or (kind != NETWORK and _get_module(frame) not in _LOOKUP_MODULES):
            return
        frame = frame.f_back
    if frame and len(_accesses) < _MAX_ACCESSES:
        while frame and frame.f_code.co_filename != _filename:
            frame = frame.f_back
        _accesses[kind, resource, (frame and frame.f_lineno) or 0] = None


def _on_raise(_code: object, _offset: int, error: BaseException) -> None:
    """Record the accesses that `error` reveals. Python calls this in each frame that `error` propagates through."""
    kind = type(error)
    if not _filename or kind is RecursionError or (kind is KeyError and _code is not _GET_VARIABLE_CODE):
        return
    if issubclass(kind, _CLASSIFIED_TYPES) or error.__context__:
        for access in _classify_chain(error):
            _record_access(*access, sys._getframe(1))


def _on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    """Record the accesses that fail without an exception, or with one that does not identify them."""
    if event not in _AUDIT_EVENTS or not _filename:
        return
    frame, first_argument = sys._getframe(1), arguments[0]
    if event in _NETWORK_EVENTS or (event == "socket.__new__" and arguments[1] in _INTERNET_FAMILIES):
        if not (frame.f_back and frame.f_back.f_code.co_name == "socketpair"):
            _record_access(NETWORK, "", frame)
    elif event == "builtins.input" and _is_stdin_empty():
        _record_access(STDIN, "", frame)
    elif event in ("sqlite3.connect", "glob.glob") and (path := _get_relative_path(first_argument)):
        _record_access(GLOB, path, frame)
    elif event in ("os.listdir", "os.scandir"):
        is_listing = _is_user_frame(frame) or frame.f_code.co_name in ("iterdir", "walk")
        if is_listing and (path := _get_relative_path(first_argument or ".")):
            _record_access(GLOB, os.path.join(path, "*"), frame)
    elif event in ("pathlib.Path.glob", "pathlib.Path.rglob") and (path := _get_relative_path(first_argument)):
        _record_access(GLOB, os.path.join(path, "**" * event.endswith("rglob"), _format_resource(arguments[1])), frame)
    elif event == "os.system":
        _record_shell_command(os.fsdecode(first_argument), frame)
    elif event == "subprocess.Popen" and first_argument == "/bin/sh":
        _record_shell_command(os.fsdecode(arguments[1][-1]), frame)


def _is_stdin_empty() -> bool:
    """Return False if a test replaced `sys.stdin`, or redirected its descriptor as `run_script` does."""
    return sys.stdin is _ORIGINAL_STDIN and os.path.samestat(os.fstat(0), os.stat(os.devnull))


def _record_shell_command(command: str, frame: FrameType) -> None:
    program = "".join(command.split()[:1])
    is_program = program.replace("-", "_").isidentifier() and program not in _SHELL_BUILTINS
    if is_program and not any(os.access(os.path.join(path, program), os.X_OK) for path in os.get_exec_path()):
        _record_access(PROGRAM, _format_resource(program), frame)


_GET_VARIABLE_CODE = type(os.environ).__getitem__.__code__
_AUDIT_EVENTS = frozenset(
    "socket.__new__ builtins.input sqlite3.connect glob.glob os.listdir os.scandir os.system subprocess.Popen".split()
).union(_NETWORK_EVENTS, ("pathlib.Path.glob", "pathlib.Path.rglob"))
