"""Runs the code as a script, from standard input to standard output, as a new interpreter would."""

import atexit
import os
import sys
from contextlib import suppress
from io import BufferedReader, BytesIO, TextIOWrapper
from types import ModuleType
from typing import Any, NoReturn, TextIO

from bugforge_env.harness.worker.libraries import LoggingState
from bugforge_env.harness.worker.loader import CodeLoader
from bugforge_env.harness.worker.protocol import CODE_FILE

_INPUT_FILE, _OUTPUT_FILE = ".script-input", ".script-output"
_BUFFER_BYTES = 8192
_STREAM_NAMES = ("stdin", "stdout", "__stdin__", "__stdout__")


class _ImmediateExit(BaseException):
    """Unwinds a script that called `os._exit`."""


class _Input(BytesIO):
    name, mode = "<stdin>", "rb"


class _Output(BytesIO):
    name, mode = "<stdout>", "wb"

    def close(self) -> None:
        """Stay open, so that the output can be read after the script has closed its stream."""


def run_script(loader: CodeLoader, stdin: str) -> str:
    """Execute the code of `loader` as `__main__`, and return its output. Raise SystemExit if it exits with a failure.

    Code that is on disk may use descriptors, as in `open(0)` and `os.write`, so its streams are real files.
    """
    data = stdin.encode(errors="replace")
    if loader.filename != CODE_FILE:
        return _run_with_files(loader, data)
    output = _Output()
    input_stream = TextIOWrapper(BufferedReader(_Input(data), _BUFFER_BYTES), "utf-8")
    output_stream = TextIOWrapper(output, "utf-8", newline="\n")
    vars(input_stream)["mode"], vars(output_stream)["mode"] = "r", "w"
    _run_with_streams(loader, input_stream, output_stream)
    return _decode_output(output.getvalue())


def _decode_output(data: bytes) -> str:
    return data.decode(errors="replace").replace("\r\n", "\n").replace("\r", "\n")


def _run_with_files(loader: CodeLoader, data: bytes) -> str:
    directory = os.path.dirname(loader.filename)
    input_path, output_path = os.path.join(directory, _INPUT_FILE), os.path.join(directory, _OUTPUT_FILE)
    saved_exit, saved_descriptors, pid = os._exit, (os.dup(0), os.dup(1)), os.getpid()
    with open(input_path, "w+b", buffering=0) as input_file, open(output_path, "w+b", buffering=0) as output_file:
        input_file.write(data)
        input_file.seek(0)
        os.dup2(input_file.fileno(), 0)
        os.dup2(output_file.fileno(), 1)
    immediate_exits: list[tuple[int, int]] = []

    def exit_immediately(status: int) -> NoReturn:
        if os.getpid() != pid:
            saved_exit(status)
        immediate_exits.append((status, os.path.getsize(output_path)))
        raise _ImmediateExit

    vars(os)["_exit"] = exit_immediately
    try:
        streams = open(0, encoding="utf-8", closefd=False), open(1, "w", encoding="utf-8", closefd=False)  # noqa: SIM115
        _run_with_streams(loader, *streams)
    except BaseException:
        if not immediate_exits:
            raise
    finally:
        vars(os)["_exit"] = saved_exit
        for descriptor, saved in enumerate(saved_descriptors):
            os.dup2(saved, descriptor)
            os.close(saved)
        with open(output_path, "rb", buffering=0) as output_file:
            output = output_file.readall()
        for path in (input_path, output_path):
            with suppress(OSError):  # truncating it for the next script would make ext4 write it to the disk
                os.unlink(path)
    for status, size in immediate_exits[:1]:
        if status:
            raise SystemExit(status)
        output = output[:size]
    return _decode_output(output)


def _run_with_streams(loader: CodeLoader, stdin: TextIO, stdout: TextIO) -> None:
    state = vars(sys)
    saved_streams, saved_main = {name: state[name] for name in _STREAM_NAMES}, sys.modules["__main__"]
    state.update(stdin=stdin, stdout=stdout, __stdin__=stdin, __stdout__=stdout)
    sys.modules["__main__"] = main_module = ModuleType("__main__")
    namespace = vars(main_module)
    namespace["__file__"] = loader.filename
    logging_state = LoggingState() if "logging" in sys.modules else None
    try:
        _run_to_exit(loader, namespace)
    finally:
        if logging_state:  # its handlers may hold this script's streams
            logging_state.restore()
        for stream in (sys.stdout, stdout):
            try:  # noqa: SIM105 - `suppress` takes longer than most scripts' output
                stream.flush()
            except Exception:  # the script may have closed or replaced it
                pass
        state.update(saved_streams)
        sys.modules["__main__"] = saved_main
        namespace.clear()  # files that it left open are flushed and closed now, not during the next run


def _run_to_exit(loader: CodeLoader, namespace: dict[str, Any]) -> None:
    """Execute the code, then join threads and call exit handlers as the interpreter does."""
    atexit._clear()
    try:
        loader.execute_parts(namespace)
    except SystemExit as error:
        if not is_success(error):
            raise
    if threading := sys.modules.get("threading"):
        for thread in threading.enumerate():
            if not thread.daemon and thread is not threading.current_thread():
                thread.join()
    atexit._run_exitfuncs()


def is_success(error: SystemExit) -> bool:
    """Return whether `error` makes the interpreter exit with status 0."""
    return error.code is None or (isinstance(error.code, int) and not error.code)
