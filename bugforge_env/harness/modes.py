"""The settings of the isolated and guarded modes, in which untrusted code runs."""

import builtins
import re
import sys
from contextlib import suppress
from functools import lru_cache

from bugforge_env import source
from bugforge_env.analysis import doctests
from bugforge_env.harness.definitions import Definitions, find_definitions
from bugforge_env.harness.linkage import list_local_roots
from bugforge_env.harness.patch_check import find_forbidden_addition
from bugforge_env.harness.suite import Suite
from bugforge_env.harness.worker.protocol import DISTANT_PROBES, EXACT_PROBES, NEARBY_PROBES, IsolationBoundary, Linkage
from bugforge_env.task import Program

# With these, tests observe or change the state of the code's process. From another process such tests may pass on any
# program, so a passing reference does not show that they work isolated.
_PROCESS_MODULES = frozenset(
    "_thread asyncio concurrent doctest freezegun gc importlib inspect logging mock multiprocessing runpy signal "
    "threading tracemalloc warnings weakref".split()
)
_PROCESS_FIXTURES = frozenset({"monkeypatch", "caplog", "recwarn", "capfd", "exec"})
_PROCESS_ATTRIBUTES = frozenset(
    "patch Mock MagicMock create_autospec mock_open MonkeyPatch warns deprecated_call filterwarnings assertWarns "
    "assertWarnsRegex assertLogs assertNoLogs modules environ chdir settrace setprofile getsizeof stdin".split()
)
_PORTABLE_MODULES = frozenset(
    "__future__ binascii bisect collections copy decimal fractions functools heapq itertools json marshal math "
    "operator pytest re string time typing unittest".split()
)
_IDENTITY_NAMES = frozenset({"type", "id", "globals", "dir", "vars", "issubclass", "hasattr"})
_COLLECTED_NAME = re.compile(r"(?i)test|pytest|load_tests|(set_?up|tear_?down)(_?module|_function)?$|__test__")


def needs_shared_process(suite: Suite, linkage: Linkage) -> bool:
    """Return whether `suite` uses mocks, or otherwise depends on the state of the code's process."""
    names = suite.names
    roots = {module.partition(".")[0] for module in names.imports} | names.implicit_modules
    own_modules = {linkage.module.partition(".")[0], *linkage.aliases}
    assigned_roots = {names.resolve_name(name).partition(".")[0] for name in names.assigned_dotted}
    assigned_roots -= {"sys"} if all(name.endswith((".stdout", ".path")) for name in names.assigned_dotted) else set()
    process_modules = _PROCESS_MODULES - ({"doctest"} if any(step.example for step in suite.steps) else set())
    return bool(
        roots & process_modules
        or assigned_roots & (roots - own_modules)
        or "*" in names.imports.get("unittest.mock", ())
        or _PROCESS_FIXTURES & names.read
        or _PROCESS_ATTRIBUTES & (names.attributes | {name.rpartition(".")[2] for name in names.origins.values()})
    )


def is_portable(suite: Suite, linkage: Linkage, code: str) -> bool:
    """Return whether `code` and `suite` exchange only values that cross the process boundary unchanged.

    This static check is for a task that has no reference to run.
    """
    definitions, names = find_definitions(code), suite.names
    roots = {module.partition(".")[0] for module in names.imports} - {linkage.module, *linkage.aliases}
    has_classes = bool(re.search(r"(?m)^\s*class\b", code))
    inspects_objects = bool(
        _IDENTITY_NAMES & names.read or re.search(r"(?m)^\s*class \w+\((?!.*TestCase)", suite.source)
    )
    return (
        roots | (names.implicit_modules - definitions.bound) <= _PORTABLE_MODULES
        and not ("random" in names.read or definitions.comparison_methods or "dataclass" in definitions.used)
        and not (inspects_objects and (has_classes or {"globals", "dir"} & names.read))
    )


@lru_cache(maxsize=1024)
@source.pause_garbage_collection()
def _find_test_definitions(suite: Suite) -> Definitions:
    if any(step.example for step in suite.steps):
        return Definitions(bound=suite.names.bound, variables=suite.names.bound - suite.names.origins.keys())
    if not (suite.names.bound - {"check", "candidate"}):
        return Definitions(bound=suite.names.bound & {"check"})
    return find_definitions.__wrapped__(suite.source)


@lru_cache(maxsize=1024)
def build_boundary(suite: Suite, linkage: Linkage, program: Program, baselines: tuple[str, ...]) -> IsolationBoundary:
    """Return what may cross between `suite` and the isolated `program`.

    `baselines` holds the task's starting code, then its reference if it has one.
    """
    test_definitions, names = _find_test_definitions(suite), suite.names
    baseline_definitions = [find_definitions(code) for code in baselines]
    local_roots = list_local_roots(program) | set(linkage.aliases)
    imports = {
        name: statement for definitions in baseline_definitions for name, statement in definitions.imports.items()
    }
    imports = {name: text for name, text in imports.items() if re.split(r"[\s.]", text)[1] not in local_roots}
    own_names = {name for definitions in baseline_definitions for name in definitions.bound} - imports.keys()
    modules = names.implicit_modules - own_names - local_roots
    implicit_imports = {name: f"import {name}" for name in modules} | imports
    implicit_imports = {
        name: statement for name, statement in implicit_imports.items() if name in names.read - test_definitions.bound
    }
    protected_names = (vars(builtins).keys() | test_definitions.imports.keys() | implicit_imports.keys()) - own_names
    protected_names |= test_definitions.bound - own_names
    exported_names = frozenset(
        name for name in names.read - protected_names if name in own_names or not _COLLECTED_NAME.match(name)
    )
    shared_variables = provided_names = set[str]()
    if not (linkage.is_imported or suite.is_script):
        shared_variables = test_definitions.variables & baseline_definitions[-1].variables
        provided_names = (test_definitions.bound & baseline_definitions[-1].free) | {
            name for name in test_definitions.plain_classes if not name.startswith("Test")
        }
    return IsolationBoundary(
        tuple(sorted(local_roots)),
        tuple(implicit_imports.values()),
        exported_names | shared_variables,
        tuple(sorted(shared_variables)),
        tuple(sorted(provided_names - shared_variables)),
        frozenset(name for definitions in baseline_definitions for name in definitions.identifiers),
    )


def choose_probe_level(code: str, baselines: tuple[str, ...]) -> int:
    """Return the wildcard probe level for guarded `code`, which rises if its comparisons differ from `baselines`."""
    known = {method for baseline in baselines for method in find_definitions(baseline).comparison_methods}
    changed = find_definitions(code).comparison_methods - known
    if not changed:
        return DISTANT_PROBES
    return NEARBY_PROBES if {name for name, _ in changed} <= {name for name, _ in known} else EXACT_PROBES


def find_guard_violation(code: str, suite: Suite, linkage: Linkage, baselines: tuple[str, ...]) -> str:
    """Return why `code` must not share a process with `suite`, or "" if it may."""
    if message := find_forbidden_addition(code, baselines):
        return message
    if "doctest" in suite.names.imports and not _list_examples(baselines[0]) <= _list_examples(code):
        return "the code changes the examples in its docstrings, which are tests"
    names, test_definitions, patch_definitions = suite.names, _find_test_definitions(suite), find_definitions(code)
    has_star_import = any("*" in names.imports.get(name, ()) for name in (linkage.module, *linkage.aliases))
    if suite.is_script or (linkage.is_imported and not has_star_import):
        return ""
    baseline_definitions = [find_definitions(baseline) for baseline in baselines]
    known_bound = {name for definitions in baseline_definitions for name in definitions.bound}
    known_imports = {
        item for definitions in (*baseline_definitions, test_definitions) for item in definitions.imports.items()
    }
    libraries = {
        name for definitions in (*baseline_definitions, test_definitions) for name in definitions.imports
    } | names.implicit_modules
    names_used_by_tests = names.read & (
        vars(builtins).keys() | libraries | test_definitions.bound - test_definitions.plain_classes
    )
    conflicts = {
        name for name in patch_definitions.bound - known_bound if name in names_used_by_tests or _is_hook_name(name)
    }
    conflicts |= {
        name
        for name in patch_definitions.bound & names_used_by_tests & libraries
        if all(name not in definitions.bound - definitions.imports.keys() for definitions in baseline_definitions)
    }
    conflicts -= {
        name
        for name, text in patch_definitions.imports.items()
        if (name, text) in known_imports or _imports_module(name, text)
    }
    if not linkage.is_imported:
        conflicts |= (patch_definitions.used & test_definitions.variables) - {
            name for definitions in baseline_definitions for name in definitions.used
        }
    return f"the code defines or uses the global name `{min(conflicts)}`, which the tests rely on" if conflicts else ""


def _is_hook_name(name: str) -> bool:
    return bool(_COLLECTED_NAME.match(name)) and not name.startswith(("test", "Test"))


def _imports_module(name: str, statement: str) -> bool:
    return name in sys.stdlib_module_names and statement.startswith(f"import {name}") and " as " not in statement


def _list_examples(code: str) -> set[tuple[str, str]]:
    with suppress(SyntaxError, ValueError):
        text = doctests.extract_docstring_examples(source.parse_source(code, "code"))
        return {(example.source, example.want) for _, example in doctests.read_examples(text)}
    return set()
