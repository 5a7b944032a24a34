"""The code under test as the test process sees it in the isolated mode."""

import sys
from _socket import CMSG_SPACE, socket
from collections.abc import Callable
from contextlib import suppress
from importlib.machinery import FileFinder, ModuleSpec
from marshal import dumps
from os import _exit, close, getcwd, read
from os.path import isdir, join, realpath
from signal import SIGKILL
from types import ModuleType
from typing import Any, NoReturn

from bugforge_env.harness.worker.failures import format_value, is_skip
from bugforge_env.harness.worker.isolation.access import apply_restricted, can_export, check_export
from bugforge_env.harness.worker.isolation.channel import Channel, ChannelClosed
from bugforge_env.harness.worker.isolation.codec import Codec
from bugforge_env.harness.worker.isolation.forwarding import RestrictedForwarder
from bugforge_env.harness.worker.isolation.proxies import CurrentRun, is_proxy
from bugforge_env.harness.worker.isolation.values import find_value_type
from bugforge_env.harness.worker.line_tracer import NO_COVERAGE, Coverage
from bugforge_env.harness.worker.loader import get_filename
from bugforge_env.harness.worker.monitor import Monitor
from bugforge_env.harness.worker.namespace import FallbackBuiltins, create_test_module
from bugforge_env.harness.worker.protocol import LOAD, RESTART, TERMINATED, IsolationBoundary, Job, Linkage, Plan

_MISSING = object()


class _TestChannel(Channel):
    """The trusted end of the channel, for one run."""

    def __init__(self, descriptor: int, monitor: Monitor, read_exit_status: Callable[[], bytes]) -> None:
        super().__init__(descriptor, Codec(check_export), monitor.watchdog)
        self._buffer, self._read_exit_status = monitor.buffer, read_exit_status
        self.is_new_test, self.coverage = False, NO_COVERAGE
        self.error_lines: dict[int, int] = {}
        """The line of each exception that the code raised, by its id. The codec keeps the exceptions alive."""

    def _handle_call(self, operation: str, *arguments: Any) -> Any:
        self._watchdog.check_expiry()
        return apply_restricted(operation, *arguments)

    def _get_context(self) -> object:
        is_new_test, self.is_new_test = self.is_new_test, False
        return is_new_test

    def _set_context(self, context: Any) -> None:
        printed, coverage = context
        if coverage is not None:
            line_count, last_line, lines = coverage
            self.coverage = (
                min(int(line_count), sys.maxsize),
                str(int(last_line)),
                ",".join(str(int(line)) for line in lines.split(",") if line),
            )
        for descriptor, data in printed:
            text = bytes.decode(data, errors="replace")
            with suppress(Exception):  # the tests may have closed the stream
                (sys.stdout if descriptor == 1 else sys.stderr).write(text)

    def _find_line(self, error: BaseException) -> int:
        return 0

    def _raise_remote(self, error: BaseException, line: int) -> NoReturn:
        # Without a line, a skip or an exit would be attributed to the tests.
        self.error_lines[id(error)] = line or int(is_skip(error) or not isinstance(error, Exception))
        raise error

    def _abort_process(self, cause: BaseException | str) -> NoReturn:
        if isinstance(cause, ChannelClosed):
            close(self.descriptor)
            signal_number, status, _ = self._read_exit_status()
            self._buffer.append_record(TERMINATED, str(signal_number), str(status), "")
        else:
            message = (
                format_value(cause, str)
                if isinstance(cause, str)
                else f"a value cannot be passed to or from the code: {format_value(cause)}"
            )
            self._buffer.append_record(TERMINATED, "0", "0", message)
        _exit(0)


class _RemoteModule(ModuleType):
    """A module of the code's process. Its special attributes, which the import system sets, are local."""

    code: "RemoteCode"

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return type(self).code.list_star_imports(self.__name__)
        if name.startswith("__") and name not in type(self).code.boundary.identifiers:
            raise AttributeError(name)
        return type(self).code.call_remote("get_global", self.__name__, name)

    def __setattr__(self, name: str, value: object) -> None:
        if name.startswith("__") or isinstance(value, _RemoteModule):
            super().__setattr__(name, value)
        else:
            type(self).code.call_remote("set_global", self.__name__, name, value)


class RemoteCode:
    tamper_check = None

    def __init__(self, monitor: Monitor, control: int) -> None:
        self._monitor, self._control, self._directory = monitor, socket(fileno=control), getcwd()
        self.filename = ""
        self.boundary = IsolationBoundary((), (), frozenset(), (), (), frozenset())
        self._job: Job
        self._linkage: Linkage
        self._channel: _TestChannel
        self._fallback: FallbackBuiltins
        self._namespace: dict[str, Any] = {}
        self._local_names: dict[str, Any] = {}
        self._provided: dict[str, object] = {}
        self._module_names: list[str] = []
        self._has_prelude_names = False
        _RemoteModule.code = self
        self._hidden_modules: dict[str, ModuleType] = {}
        sys.meta_path.insert(0, self)
        sys.path_hooks.insert(0, self._refuse_scratch_directory)

    def _refuse_scratch_directory(self, path: str) -> Any:
        """Return an empty finder for a `path` in the scratch directory, which the code can write to."""
        if join(realpath(path), "").startswith(join(self._directory, "")):
            return FileFinder(path)  # with no loader
        raise ImportError

    def snapshot_frameworks(self) -> None:
        """Do nothing: the code cannot reach the frameworks."""

    def check_tampering(self) -> None:
        """Do nothing: the code cannot reach the frameworks."""

    def start_job(self, job: Job, plan: Plan, linkage: Linkage) -> None:
        self._job, self._linkage, self.boundary = job, linkage, IsolationBoundary._make(job.boundary or ())
        self.filename = get_filename(self._directory, linkage.path, job.on_disk)
        self._namespace, self._local_names, self._provided, self._has_prelude_names = {}, {}, {}, False
        for statement in self.boundary.implicit_imports:
            with suppress(Exception):  # the tests get a NameError
                exec(statement, self._local_names)
        self._module_names = (
            [name for name in sys.modules if self._is_remote(name)] if linkage.path != "solution.py" else []
        )
        self._hidden_modules = {name: sys.modules.pop(name) for name in self._module_names}
        _, ancillary, _, _ = self._control.recvmsg(1, CMSG_SPACE(4))
        descriptor = int.from_bytes(ancillary[0][2], sys.byteorder)
        self._channel = _TestChannel(descriptor, self._monitor, self._read_exit_status)
        CurrentRun.forwarder = RestrictedForwarder(
            self.call_remote, self.boundary.identifiers, self._fail_with_violation
        )
        if job.early_imports:
            self._channel.call_remote("import_libraries", job.early_imports)

    def stop_job(self) -> None:
        """Wait for the code's process, which exits when its channel closes."""
        close(self._channel.descriptor)
        self._channel.descriptor = -1
        signal_number, _, has_orphans = self._read_exit_status()
        if has_orphans or signal_number == SIGKILL:
            self._monitor.buffer.append_record(RESTART)
        for name in (*self._module_names, self._linkage.module, *self._linkage.aliases):
            sys.modules.pop(name, None)
        sys.modules.update(self._hidden_modules)
        self.boundary = self.boundary._replace(local_roots=())

    def _read_exit_status(self) -> bytes:
        return read(self._control.fileno(), 3) or bytes((SIGKILL, 0, True))

    def _fail_with_violation(self, message: str) -> NoReturn:
        self._monitor.violation = message
        raise AssertionError(message)

    def call_remote(self, *values: object) -> Any:
        self._monitor.watchdog.check_expiry()
        if self.boundary.shared_variables or self.boundary.provided_names:
            self._push_globals()
        return self._channel.call_remote(*values)

    def _push_globals(self) -> None:
        """Copy the tests' globals to the code. Tests that do not import it behave as if they shared its globals."""
        namespace, module, call = self._namespace, self._linkage.module, self._channel.call_remote
        for name in self.boundary.shared_variables:
            if name in namespace:
                call("set_global", module, name, namespace.pop(name))
        for name in self.boundary.provided_names:
            value = namespace.get(name, _MISSING)
            if value is not self._provided.get(name, _MISSING) and (can_export(value) or find_value_type(type(value))):
                is_provided = name in self._provided and self._provided[name] is not _MISSING
                call("set_global" if is_provided else "provide_global", module, name, value)
                self._provided[name] = value

    def create_test_module(self) -> ModuleType:
        self._monitor.run_unit(LOAD, self._load_code)
        shadowed = frozenset() if self._linkage.is_imported else self.boundary.exported_names
        self._fallback = FallbackBuiltins(self._look_up_global, shadowed)
        module = create_test_module(self._fallback, self._directory)
        self._namespace = vars(module)
        return module

    def _load_code(self) -> None:
        job, plan = self._job, self._monitor.plan
        code = compile(job.code, self.filename, "exec", dont_inherit=True)
        parts = dumps((plan.prelude, code) if plan.prelude else (code,))
        linkage = self._linkage._replace(libraries=(), is_imported=False)
        loads_now = not (self._linkage.is_imported or plan.is_script)
        self._channel.call_remote(
            "start",
            parts,
            tuple(linkage),
            job.on_disk,
            job.is_traced,
            job.max_executed_lines,
            job.seconds,
            job.cpu_seconds,
            loads_now,
            (job.memory_mb, int(job.total_seconds) + 1),
        )

    def _look_up_global(self, name: str) -> object:
        prelude = self._monitor.plan.prelude
        if prelude and not self._has_prelude_names and name not in self.boundary.identifiers:
            exec(prelude, names := dict[str, Any]())
            self._has_prelude_names = True
            self._local_names = {
                key: names[key] for key in names.keys() - self.boundary.identifiers
            } | self._local_names
        if name in self._local_names:
            return self._local_names[name]
        if name not in self.boundary.exported_names:
            raise KeyError(name)
        try:
            value = self.call_remote("get_global", self._linkage.module, name)
        except AttributeError:
            raise KeyError(name) from None
        if is_proxy(value) and callable(value) and name not in self.boundary.shared_variables:
            self._fallback[name] = value
        return value

    def list_star_imports(self, module: str) -> list[str]:
        """Return the names that a star import of `module` binds: never a builtin, library or hook of the tests."""
        return sorted(self.boundary.exported_names.intersection(self.call_remote("list_globals", module)))

    def find_entry_point(self, parameter: str) -> object:
        return self.call_remote("entry_point", self._linkage.module, parameter)

    def run_script(self, stdin: str = "") -> str:
        return str.__str__(self.call_remote("run_script", stdin))

    def _is_remote(self, name: str) -> bool:
        return name.partition(".")[0] in self.boundary.local_roots

    def find_spec(self, name: str, _path: object = None, _target: object = None) -> ModuleSpec | None:
        if not self._is_remote(name):
            return None
        is_package = self._job.on_disk and isdir(join(self._directory, *name.split(".")))
        return ModuleSpec(name, self, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        self._module_names.append(spec.name)
        return _RemoteModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        if self._linkage.is_imported:
            self._monitor.run_import(lambda: self.call_remote("import", module.__name__))
        else:
            self.call_remote("import", module.__name__)

    def start_test(self) -> None:
        self._monitor.watchdog.start_test()
        self._channel.is_new_test, self._channel.coverage = True, NO_COVERAGE

    def stop_test(self) -> Coverage:
        self._monitor.watchdog.stop_test()
        return self._channel.coverage if self._job.is_traced else NO_COVERAGE

    def find_line(self, error: BaseException) -> int:
        return self._channel.error_lines.get(id(error), 0)
