"""Encodes the objects of a message as a tree of scalars, lists and tagged tuples, which `marshal` can write.

- Immutable values are copied.
- A mutable container is copied, and both copies are kept equal for as long as both processes refer to them. So
  arguments that the code mutates are copied back, and aliasing behaves as it does in one process.
- An exception, and its class, is rebuilt locally so that it can be raised and caught.
- Any other object stays in its process, and crosses as a proxy.
"""

from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from operator import is_
from sys import getrefcount, modules
from types import BuiltinFunctionType, FunctionType, ModuleType, NoneType, TracebackType
from typing import Any

from bugforge_env.harness.worker.failures import format_value
from bugforge_env.harness.worker.isolation.proxies import (
    create_proxy_class,
    create_value_subclass,
    list_special_methods,
)
from bugforge_env.harness.worker.isolation.values import NAMED_CLASSES, VALUE_TYPES, ValueType, find_value_type
from bugforge_env.harness.worker.protocol import PROXY_MODULE

_SCALARS = frozenset({int, float, str, bool, bytes, complex, NoneType})
_TUPLE, _VALUE, _NEW_SHARED, _SHARED, _RETURNED, _EXPORTED, _PROXY, _NAMED, _ERROR_CLASS, _ERROR = range(10)
_CONSTANTS = {"NotImplemented": NotImplemented, "Ellipsis": Ellipsis}
_NO_ERROR_MODULES = ("__main__", "unittest", "_pytest", "pytest")
_TEXT_ATTRIBUTE = "@text"


class _SharedContainer:
    __slots__ = ("snapshot", "type", "value")

    def __init__(self, value: Any, value_type: ValueType) -> None:
        self.value, self.snapshot = value, list[Any]()
        self.type: Any = value_type

    def count_references(self) -> int:
        return getrefcount(self.value)


_BASE_REFERENCE_COUNT = _SharedContainer([], VALUE_TYPES["builtins", "list"]).count_references()


class Codec:
    """The codec for one end of a channel. `check_export` is None in the code's process, which trusts the other end."""

    def __init__(self, check_export: Callable[[object], object] | None) -> None:
        self._check_export = check_export
        self._last_handle = int(check_export is None)  # one end allocates odd handles, and the other even ones
        self._shared: dict[int, _SharedContainer] = {}
        self._exported: dict[int, Any] = {}
        self._imported: dict[int, Any] = {}
        self._references: dict[int, tuple[int, int]] = {}
        """The encoded reference to each object in the three tables above, by its id."""
        self._pinned: list[object] = []

    def collect_updates(self) -> list[tuple[int, list[Any]]]:
        """Return the new contents of each shared container that has changed in this process."""
        updates = []
        for handle, entry in list(self._shared.items()):
            contents, snapshot = entry.type.get_contents(entry.value), entry.snapshot
            if entry.type.is_binary:
                is_unchanged = contents == snapshot
            else:
                is_unchanged = len(contents) == len(snapshot) and all(map(is_, contents, snapshot))
            if not is_unchanged:
                entry.snapshot = contents
                updates.append((handle, self.encode_all(contents)))
        return updates

    def apply_updates(self, updates: list[tuple[int, list[Any]]]) -> None:
        for handle, contents in updates:
            self._fill_container(self._shared[handle], contents)

    def collect_releases(self) -> list[int]:
        """Stop sharing the containers that this process no longer refers to. An outer one precedes its items."""
        released = []
        for handle in list(self._shared):
            if self._shared[handle].count_references() <= _BASE_REFERENCE_COUNT:
                del self._references[id(self._shared.pop(handle).value)]
                released.append(handle)
        return released

    def apply_releases(self, handles: list[int]) -> None:
        for handle in handles:
            del self._references[id(self._shared.pop(handle).value)]

    def encode_all(self, items: Any) -> Any:
        if _SCALARS.issuperset(map(type, items)):
            return items
        return [item if type(item) in _SCALARS else self._encode_object(item) for item in items]

    def decode_all(self, items: Any) -> list[Any]:
        if tuple not in map(type, items):
            return list(items)
        return [self._decode_object(*item) if type(item) is tuple else item for item in items]

    def _create_handle(self) -> int:
        self._last_handle += 2
        return self._last_handle

    def _export_object(self, value: object) -> int:
        self._exported[handle := self._create_handle()] = value
        self._references[id(value)] = _EXPORTED, handle
        return handle

    def _import_object(self, handle: int, value: Any) -> Any:
        if handle in self._imported:
            raise ValueError(f"the handle {handle} is already in use")
        self._imported[handle], self._references[id(value)] = value, (_RETURNED, handle)
        return value

    def _share_container(self, handle: int, value: object, value_type: ValueType) -> _SharedContainer:
        if handle in self._shared:
            raise ValueError(f"the handle {handle} is already in use")
        self._shared[handle] = entry = _SharedContainer(value, value_type)
        self._references[id(value)] = _SHARED, handle
        return entry

    def _fill_container(self, entry: _SharedContainer, contents: list[Any]) -> None:
        entry.type.set_contents(entry.value, self.decode_all(contents))
        entry.snapshot = entry.type.get_contents(entry.value)

    def _encode_object(self, value: Any) -> tuple[Any, ...] | None:
        if (kind := type(value)) is tuple:
            return _TUPLE, self.encode_all(value)
        if reference := self._references.get(id(value)):
            return reference
        if match := (("builtins", "list"), False) if kind is list else find_value_type(kind):
            return self._encode_value(value, match[0], kind.__name__ if match[1] else "")
        if kind is TracebackType:  # an argument of `__exit__`
            return None
        if issubclass(kind, BaseException):
            return self._encode_error(value)
        if issubclass(kind, type) and issubclass(value, BaseException):
            bases = [base for base in value.__bases__ if issubclass(base, BaseException)]
            return (
                _ERROR_CLASS,
                self.encode_all(bases),
                self._export_object(value),
                str(value.__module__),
                value.__name__,
            )
        if name := self._find_name(value):
            return _NAMED, *name
        if self._check_export:
            self._check_export(value)
        return _PROXY, self._export_object(value), kind.__name__, list_special_methods(kind)

    def _encode_value(self, value: Any, key: tuple[str, str], subclass: str) -> tuple[Any, ...]:
        value_type = VALUE_TYPES[key]
        parts = self.encode_all(value_type.split(value))
        if not value_type.get_contents:
            return _VALUE, key, subclass, parts, self._export_object(value) if subclass else 0
        if subclass:  # the other end may ask for its attributes
            self._pinned.append(value)
        entry = self._share_container(handle := self._create_handle(), value, value_type)
        entry.snapshot = value_type.get_contents(value)
        return _NEW_SHARED, key, subclass, parts, handle, self.encode_all(entry.snapshot)

    def _encode_error(self, error: BaseException) -> tuple[Any, ...]:
        arguments = error.args
        if isinstance(error, OSError) and error.filename is not None and error.errno:
            arguments = (error.errno, error.strerror, error.filename, None, error.filename2)
        state = tuple(item for item in vars(error).items() if type(item[0]) is str and not item[0].startswith("__"))
        head = self.encode_all([type(error), arguments]), self._export_object(error), format_value(error, str)
        return _ERROR, *head, self.encode_all([state, error.__cause__])

    def _find_name(self, value: Any) -> tuple[str, str] | None:
        """Return the module and name by which the other process has its own `value`."""
        if value is NotImplemented or value is Ellipsis:
            return "builtins", repr(value)
        if not issubclass(type(value), (type, FunctionType, BuiltinFunctionType)):
            return None
        key = ("types", "NoneType") if value is NoneType else (str(value.__module__), value.__qualname__)
        is_accepted = key[0] != "__main__" if self._check_export else key in NAMED_CLASSES
        return key if is_accepted and _find_loaded_object(*key) is value else None

    def _decode_object(self, tag: int, *fields: Any) -> Any:
        if tag == _TUPLE:
            return tuple(self.decode_all(fields[0]))
        if tag == _NEW_SHARED:
            key, subclass, parts, handle, contents = fields
            entry = self._share_container(handle, self._build_value(key, subclass, parts), VALUE_TYPES[key])
            self._fill_container(entry, contents)
            return entry.value
        if tag == _VALUE:
            key, subclass, parts, handle = fields
            if VALUE_TYPES[key].get_contents:
                raise ValueError("a mutable container needs a handle")
            value = self._build_value(key, subclass, parts)
            return self._import_object(handle, value) if subclass else value
        if tag == _PROXY:
            handle, name, methods = fields
            return self._import_object(handle, create_proxy_class(name, methods)())
        if tag == _NAMED:
            if fields[0] == "builtins" and fields[1] in _CONSTANTS:
                return _CONSTANTS[fields[1]]
            if self._check_export and fields not in NAMED_CLASSES:
                raise ValueError(f"{fields} cannot cross by name")
            return getattr(import_module(fields[0]), fields[1])
        if tag == _ERROR_CLASS:
            return self._decode_error_class(*fields)
        if tag == _ERROR:
            return self._decode_error(*fields)
        [handle] = fields
        return (
            self._shared[handle].value
            if tag == _SHARED
            else {_RETURNED: self._exported, _EXPORTED: self._imported}[tag][handle]
        )

    def _build_value(self, key: tuple[str, str], subclass: str, parts: list[Any]) -> Any:
        build, kind = VALUE_TYPES[key].build, getattr(modules.get(key[0]) or import_module(key[0]), key[1], None)
        if subclass:
            kind = create_value_subclass(subclass, kind)
        return build(kind, *self.decode_all(parts)) if build else kind(*self.decode_all(parts))  # type: ignore[misc]

    def _decode_error_class(self, bases: list[Any], handle: int, module: str, name: str) -> type:
        bases = self.decode_all(bases)
        if not all(isinstance(base, type) and issubclass(base, BaseException) for base in bases):
            raise TypeError("an exception class has a base that is no exception class")
        kind = None if module.partition(".")[0] in _NO_ERROR_MODULES else _find_loaded_object(module, name)
        if not (isinstance(kind, type) and issubclass(kind, BaseException)):
            kind = type(name, tuple(bases) or (Exception,), {"__module__": PROXY_MODULE, "__str__": _get_error_text})
        return self._import_object(handle, kind)  # type: ignore[no-any-return]

    def _decode_error(self, head: list[Any], handle: int, text: str, tail: list[Any]) -> BaseException:
        kind, arguments = self.decode_all(head)
        if not (isinstance(kind, type) and issubclass(kind, BaseException)):
            raise TypeError("an exception has a class that is no exception class")
        builtin: Any = next(base for base in kind.__mro__ if base.__module__ == "builtins")
        error: BaseException = self._import_object(handle, builtin.__new__(kind, *arguments))
        with suppress(TypeError):  # a subclass may have passed other arguments to its base
            builtin.__init__(error, *arguments)
        state, error.__cause__ = self.decode_all(tail)
        vars(error).update(item for item in state if not item[0].startswith("__"))
        if kind.__module__ == PROXY_MODULE:
            vars(error)[_TEXT_ATTRIBUTE] = str(text)
        return error


def _get_error_text(error: BaseException) -> str:
    return str(vars(error)[_TEXT_ATTRIBUTE]) if _TEXT_ATTRIBUTE in vars(error) else BaseException.__str__(error)


def _find_loaded_object(module_name: str, name: str) -> object:
    module = modules.get(module_name)
    return vars(module).get(name) if type(module) is ModuleType else None
