"""A decorator that keeps a comparison method of guarded code from deciding a test's assertion.

`harness.comparison_check` applies it to the methods that a patch adds.
"""

from collections.abc import Callable, Iterator
from os.path import realpath
from sys import modules
from types import FunctionType, ModuleType
from typing import Any

from bugforge_env.harness.worker.introspection_guard import IntrospectionGuard
from bugforge_env.harness.worker.protocol import ASSERTION_METHODS, DIFFERENCE_METHODS, EQUALITY_METHODS

DECORATOR_NAME = "__internal_comparison__"


def find_attached_comparisons(filename: str) -> Iterator[str]:
    """Yield the equality and difference methods that the code of `filename` set under a computed name.

    No rewrite of the source can decorate those.
    """
    files = {name: vars(module).get("__file__") for name, module in list(modules.items()) if type(module) is ModuleType}
    pending, seen = [object], set[int]()
    while pending:
        owner = pending.pop()
        subclasses = [subclass for subclass in type.__subclasses__(owner) if id(subclass) not in seen]
        seen.update(map(id, subclasses))
        pending += subclasses
        members = vars(owner)
        for name in members.keys() & (EQUALITY_METHODS | DIFFERENCE_METHODS):
            code = members[name].__code__ if type(members[name]) is FunctionType else None
            if code and code.co_name in EQUALITY_METHODS | DIFFERENCE_METHODS:
                continue
            path = code.co_filename if code else files.get(str(members.get("__module__")))
            if path and realpath(path) == filename:
                yield f"{owner.__name__}.{name}"


def install_comparison_decorator(guard: IntrospectionGuard) -> None:
    """Define the builtin `DECORATOR_NAME`, which takes a method's name and returns a decorator.

    The decorated method works as written for guarded code. For a test, the inherited method runs instead.
    """
    wrapper_ids: dict[int, object] = {}

    def wrap_method(name: str, method: Callable[..., object]) -> Callable[..., object]:
        def compare(instance: Any, other: object) -> object:
            entry_point = guard.get_entry_point(compare.__code__)
            if entry_point and entry_point not in ASSERTION_METHODS:
                return method(instance, other)
            candidates = (vars(base).get(name) for base in type(instance).__mro__)
            inherited = next((member for member in candidates if member and id(member) not in wrapper_ids), None)
            return inherited(instance, other) if inherited else name != "__contains__" and NotImplemented

        wrapper_ids[id(compare)] = compare
        return compare

    vars(modules["builtins"])[DECORATOR_NAME] = lambda name: lambda method: wrap_method(name, method)
