"""Statically finds the accesses that the worker cannot record, since they raise no exception and no audit event."""

import ast
import re
import sys
from collections.abc import Iterator
from pathlib import PurePath
from pkgutil import iter_modules

from bugforge_env.harness.report import ResourceAccess
from bugforge_env.harness.worker.obstacles import ARGUMENTS, FILE, MODULE, STDIN, VARIABLE
from bugforge_env.repair.diagnosis.user_environment import UserEnvironment
from bugforge_env.sandbox.candidate_profile import get_library_paths
from bugforge_env.task import Program
from bugforge_env.userfiles.top_level import find_process_inputs

PROCESS_INPUT = "sys"
"""The resource of an access to `sys.stdin` or `sys.argv`. Unlike `input()`, such an access may be optional."""
_QUOTED_NAME = re.compile(r"['\"]([\w./-]{2,200})['\"]")


def list_modules(program: Program) -> set[str]:
    """Return the top-level modules that `program` can import in the sandbox."""
    local = (re.split(r"[/.]", path)[0] for path, _ in program.files)
    return {*sys.stdlib_module_names, *local, *(module.name for module in iter_modules(get_library_paths()))}


def find_unsupplied_inputs(code: str, tree: ast.Module, tests: str) -> Iterator[ResourceAccess]:
    """Yield the uses of standard input and the command line, unless `tests` supply these."""
    if not re.search("stdin|fileinput|argv|_args|open", code):
        return
    is_supplied = {STDIN: re.search("stdin|run_script", tests), ARGUMENTS: re.search("argv", tests)}
    for kind, node in find_process_inputs(tree):
        is_local_name = isinstance(node, ast.Name) and not re.search(rf"import .*(?:\b{node.id}\b|\*)", code)
        if not (is_supplied[kind] or is_local_name):
            yield ResourceAccess(kind, PROCESS_INPUT, node.lineno, is_unhandled=False)


def find_lookups(
    program: Program, tree: ast.Module, tests: str, environment: UserEnvironment
) -> Iterator[ResourceAccess]:
    """Yield the uses of `find_spec`, `os.access` and copies of `os.environ`. String literals give the resource."""
    if not re.search("access|environ|find_spec", program.code):
        return
    names = dict.fromkeys(_QUOTED_NAME.findall(program.code + tests))
    copied_paths = {part for path, _ in program.files for part in (path, *PurePath(path).parts)}
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Attribute(attr="find_spec") | ast.Name("find_spec"), [argument, *_]):
                modules = [argument.value] if isinstance(argument, ast.Constant) else names
                missing = sorted({str(name).partition(".")[0] for name in modules} - list_modules(program))
                yield from (ResourceAccess(MODULE, name, node.lineno, is_unhandled=False) for name in missing[:1])
                continue
            case ast.Call(ast.Attribute(ast.Name("os"), "access")):
                kind = FILE
            case ast.Call(ast.Attribute(ast.Attribute(attr="environ"), "copy" | "items" | "keys")):
                kind = VARIABLE
            case ast.Call(ast.Name("dict"), [ast.Attribute(attr="environ")]):
                kind = VARIABLE
            case _:
                continue
        accesses = (
            ResourceAccess(kind, name, node.lineno, is_unhandled=False) for name in names if name not in copied_paths
        )
        yield from filter(environment.has_resource, accesses)
