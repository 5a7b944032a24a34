"""Links a test suite to a program: which of its imports refer to the program, and when the program loads."""

import re
from functools import lru_cache
from typing import NamedTuple

from bugforge_env.errors import InvalidTestsError
from bugforge_env.harness.requirements import (
    DEFAULT_PRELOADED_MODULES,
    HEAVY_MODULES,
    LIGHT_MODULES,
    Requirements,
    SideEffects,
    extract_import_lines,
    is_installed,
    scan_requirements,
)
from bugforge_env.harness.suite import Suite
from bugforge_env.harness.worker.protocol import PYTEST_SESSION, Linkage
from bugforge_env.task import DEFAULT_PATH, Program

_STATEFUL_FIXTURES = re.compile(r"\b(?:tmp_?(?:path|dir)|cap(?:sys|fd|log|tee)|monkeypatch|pytestconfig|cache *[,):])")
_COMMON_MODULE_NAMES = {"solution", "candidate", "submission", "main", "program"}
_TOP_LEVEL_BINDING = re.compile(
    r"^(?:async[ \t]+)?(?:def|class)[ \t]+(\w+)|^(\w+(?:[ \t]*,[ \t]*\w+)*)[ \t]*(?::[^=\n]+)?=(?!=)"
    r"|^from[ \t]+\S+[ \t]+import[ \t]+([\w \t,]+|\([^()]*\))",
    re.MULTILINE,
)


class LinkedSuite(NamedTuple):
    linkage: Linkage
    requirements: Requirements
    """The requirements of the tests, and of the program's other files."""
    own_modules: tuple[str, ...] = ()
    """The top-level modules of the program, if it has other files."""


def list_top_level_names(code: str) -> set[str]:
    """Return the names that `code` binds at its top level. It scans the text, so `code` need not parse."""
    return {name for groups in _TOP_LEVEL_BINDING.findall(code) for name in re.findall(r"\w+", "".join(groups))}


def list_local_roots(program: Program) -> set[str]:
    """Return the top-level module names that the files of `program` may have."""
    return {path.partition("/")[0].removesuffix(".py") for path in (program.path, *dict(program.files))}


@lru_cache(maxsize=1024)
def link_suite(suite: Suite, program: Program) -> LinkedSuite:
    """Return how `suite` reaches `program`, and what its process needs.

    Raises:
        InvalidTestsError: The tests import a module that is neither installed nor part of `program`.
    """
    linkage, requirements, _ = _link_tests(suite, program)
    local_roots = tuple(sorted(list_local_roots(program)))
    texts = [data.decode(errors="replace") for path, data in program.files if path.endswith(".py")]
    if import_lines := extract_import_lines(program.code):  # the tests can use the code's imports too
        texts.append(f"{import_lines}\n{suite.source}")
    own_modules = local_roots if program.files or "/" in program.path else ()
    side_effects = max(
        [
            requirements.side_effects,
            *(scan_requirements(text, (*local_roots, *linkage.aliases)).side_effects for text in texts),
        ]
    )
    return LinkedSuite(linkage, requirements._replace(side_effects=side_effects), own_modules)


def _link_tests(suite: Suite, program: Program) -> LinkedSuite:
    names, module_name = suite.names, program.module
    implicit_modules, mentions_module = names.implicit_modules, module_name in suite.source
    if not (names.imports or implicit_modules or suite.framework or mentions_module):
        linkage = Linkage(program.path, module_name, aliases=(), libraries=(), is_imported=False)
        return LinkedSuite(linkage, scan_requirements(suite.source))
    defined_names, local_roots = list_top_level_names(program.code), list_local_roots(program)
    libraries = sorted(
        module for module in implicit_modules - defined_names - local_roots if module in LIGHT_MODULES | {"os"}
    )
    aliases = []
    for module, imported_names in names.imports.items():
        root = module.partition(".")[0]
        if root in local_roots:
            continue
        imported_names = imported_names | {
            name.split(".")[1] for name in names.library_names if name.startswith(root + ".")
        }
        if is_installed(root):
            libraries += [module] * (module not in names.optional_imports)
            libraries += sorted({f"{module}.{name}" for name in imported_names} & HEAVY_MODULES)
        elif program.path == DEFAULT_PATH and (
            module in _COMMON_MODULE_NAMES or "*" in imported_names or imported_names & defined_names
        ):
            aliases.append(module)
        elif module not in names.optional_imports and not re.search(rf"['\"]{re.escape(root)}['\"]", suite.source):
            missing = f", and the code does not define {', '.join(sorted(imported_names))}" * (
                bool(imported_names) and "*" not in imported_names
            )
            raise InvalidTestsError(
                f"the tests import {root}, which is not installed or among the program's files{missing}"
            )
    preloaded_modules, side_effects, _ = scan_requirements(suite.source, (*sorted(local_roots), *aliases))
    preloaded_modules |= (LIGHT_MODULES - DEFAULT_PRELOADED_MODULES).intersection(libraries)
    if suite.framework == "pytest":
        preloaded_modules |= {"pytest", "unittest", PYTEST_SESSION}
        side_effects = SideEffects.ANY if _STATEFUL_FIXTURES.search(suite.source) else side_effects
    imported_roots = {module.partition(".")[0] for module in names.imports}
    imports_code = bool(aliases) or module_name.partition(".")[0] in imported_roots
    # Another local module, `importlib`, `runpy` or a subprocess may also load the code.
    may_load_code = bool(local_roots & imported_roots) or bool(
        re.search(rf"['\"/]{re.escape(module_name)}[.'\"]", suite.source)
    )
    is_imported = not suite.is_script and (imports_code or (may_load_code and not defined_names & names.free))
    linkage = Linkage(program.path, module_name, tuple(aliases), tuple(libraries), is_imported)
    return LinkedSuite(linkage, Requirements(preloaded_modules, side_effects))
