"""Scans source text for what its process needs: the modules to preload, and whether the process is reusable."""

import re
import sys
from enum import IntEnum
from functools import lru_cache
from importlib.machinery import PathFinder
from typing import NamedTuple

from bugforge_env.sandbox.candidate_profile import get_library_paths

DEFAULT_PRELOADED_MODULES = frozenset(
    "bisect collections functools heapq itertools math operator re string typing".split()
)
LIGHT_MODULES = DEFAULT_PRELOADED_MODULES | frozenset(
    "__future__ abc array base64 binascii calendar cmath contextlib copy csv dataclasses datetime decimal difflib enum "
    "fractions graphlib hashlib json marshal numbers pickle pprint random statistics struct sys textwrap time "
    "unicodedata unittest zlib".split()
)
# These make every fork slower, so they are preloaded in a separate worker.
HEAVY_MODULES = frozenset(
    "asyncio concurrent.futures doctest logging multiprocessing numpy pandas pathlib pytest queue scipy shutil "
    "sortedcontainers sqlite3 subprocess tempfile threading unittest.mock".split()
)
# Modules that keep no state between runs, or only state that the worker resets, apart from their `_MODULE_HAZARDS`.
_STATELESS_MODULES = LIGHT_MODULES - {"pickle"} | frozenset(
    "io keyword logging numpy os pytest queue sortedcontainers types".split()
)
_IMPLIED_MODULES = {"concurrent": ("concurrent.futures", "multiprocessing"), "pytest": ("unittest",)}
_IMPORT = re.compile(r"\bfrom\s+([\w.]+)\s+import\b([\w \t,]*)|\bimport\s+([\w., \t]+)")
_ATTRIBUTE_ASSIGNMENT = re.compile(r"\.(?<!\bself\.)\w+\s*=[^=]")
_ASSIGNED_ROOT = re.compile(r"(?<![\w.])(\w+)(?:\.\w+)+\s*=[^=]")
_CLASS_PATCH = re.compile(
    r"(?:\b[A-Z]\w*|\btype\(.*\)|__class__)\.\w+\s*=[^=]"
    r"|\b(\w+) *= *(?:type\(.*|[\w.]*\b(?!None|True|False)(?:[A-Z][a-z]\w*|__class__))\n(?s:.{,2000}?)\b\1\.\w+\s*=[^=]"
)
"""An assignment to an attribute of a class, directly or through an alias."""


def _match_other_members(module: str, members: str) -> str:
    """Return the pattern for what follows the name `module` in an alias, or in a use of anything but `members`."""
    member = rf"(?:{members.replace(' ', '|')})\b"
    plain_import = rf" import (?:{member}(?:, *)?)+ *$"
    return rf"(?<!\w{module})(?:\.(?!{member})| as|(?<=from {module})(?!{plain_import}))"


_SYS_MEMBERS = (
    "argv byteorder exc_info exit float_info getrecursionlimit getsizeof implementation intern maxsize platform "
    "set_int_max_str_digits setrecursionlimit stderr stdin stdout version version_info"
)
_OS_MEMBERS = r"PathLike environ\.get fspath fstat getenv linesep name path pathsep read sep write"
_STATEFUL_NAMES = "exec eval setattr delattr globals vars breakpoint mock".split()
# These are matched against every edit. A pattern with a literal prefix is many times faster than one with `\b`.
_STATEFUL_PATTERNS = {
    start: re.compile(re.escape(start) + rest, re.MULTILINE)
    for start, rest in (
        *((word, rf"\b(?<!\w{word})") for word in _STATEFUL_NAMES),
        ("open", r"\b(?<!\wopen)(?!\([01][,)])"),
        (".register", r"\b"),
        ("__", r"(?:import|builtins|dict|globals|subclasses|file)__"),
        ("sys", _match_other_members("sys", _SYS_MEMBERS)),
    )
}
_MODULE_HAZARDS = {
    "calendar": re.compile("setfirstweekday|mdays"),
    "contextlib": re.compile(r"chdir|__enter__\("),
    "csv": re.compile("register_dialect|field_size_limit"),
    "decimal": re.compile("(?:Default|Basic|Extended)Context"),
    "io": re.compile("FileIO|open_code"),
    "keyword": re.compile("kwlist"),
    "logging": re.compile(
        r"Handler|filename|pathname|%\(module|config\b|Factory|setLoggerClass|addLevelName|captureWarnings"
    ),
    "numpy": re.compile(r"\b(?:save|load|memmap|tofile|fromfile|genfromtxt|seterr|set_print|setbufsize)"),
    "os": re.compile(rf"\.py\b|os{_match_other_members('os', _OS_MEMBERS)}", re.MULTILINE),
    "sys": re.compile(r"\.(?:detach|reconfigure)\b"),
}
"""What each module offers that changes the process or uses its files."""
_DESCRIPTOR_WORDS = ("open", "fileno", ".raw", "os.", "os import")
_DESCRIPTOR_USE = re.compile(r"open\([01]|fileno|\.raw\b|\bos(?:\.| import .*)(?:read|write|fstat)")


class SideEffects(IntEnum):
    """What source text appears to change outside its own globals, in ascending order."""

    NONE = 0
    STANDARD_DESCRIPTORS = 1
    """It reads or writes standard input or output through a descriptor, as in `open(0)`."""
    ANY = 2


class Requirements(NamedTuple):
    preloaded_modules: frozenset[str]
    side_effects: SideEffects
    third_party_modules: tuple[str, ...] = ()
    """The third-party modules that the text imports."""


class _Imports(NamedTuple):
    requirements: Requirements
    hazards: tuple[re.Pattern[str], ...]
    names: frozenset[str]
    """Every identifier in the import statements."""


_NO_IMPORTS = Requirements(frozenset(), SideEffects.NONE)


def scan_requirements(code: str, own_modules: tuple[str, ...] = ()) -> Requirements:
    """Return the requirements of `code`, ignoring imports of `own_modules`. It scans the text, which need not parse."""
    is_stateful = False
    for start, pattern in _STATEFUL_PATTERNS.items():
        if start in code and pattern.search(code):
            is_stateful = True
    requirements = _NO_IMPORTS
    if (last_import := code.rfind("import")) >= 0:
        # Edits seldom change the imports, so the text up to the last one is a good cache key.
        requirements, hazards, names = _scan_imports(
            code[: code.find("\n", last_import) % (len(code) + 1)], own_modules
        )
        if not is_stateful and _ATTRIBUTE_ASSIGNMENT.search(code):
            is_stateful = bool(_CLASS_PATCH.search(code)) or not names.isdisjoint(_ASSIGNED_ROOT.findall(code))
        for pattern in hazards:
            is_stateful = is_stateful or bool(pattern.search(code))
    if is_stateful:
        return requirements._replace(side_effects=SideEffects.ANY)
    if any(map(code.__contains__, _DESCRIPTOR_WORDS)) and _DESCRIPTOR_USE.search(code):
        return requirements._replace(side_effects=max(requirements.side_effects, SideEffects.STANDARD_DESCRIPTORS))
    return requirements


@lru_cache(maxsize=64)
def _scan_imports(text: str, own_modules: tuple[str, ...]) -> _Imports:
    return _scan_import_lines(extract_import_lines(text), own_modules)


def extract_import_lines(text: str) -> str:
    return "\n".join([line for line in text.split("\n") if "import" in line])


@lru_cache(maxsize=256)
def _scan_import_lines(lines: str, own_modules: tuple[str, ...]) -> _Imports:
    modules: set[str] = set()
    for package, members, module_list in _IMPORT.findall(lines):
        if package:
            modules.update([package, *(f"{package}.{member}" for member in re.findall(r"\w+", members))])
        else:
            modules.update(name.split()[0] for name in module_list.split(",") if name.strip())
    roots = {name.partition(".")[0] for name in modules} - set(own_modules)
    roots -= {""} if own_modules else set()  # a relative import
    required_modules = modules | roots | {name for root in roots for name in _IMPLIED_MODULES.get(root, ())}
    third_party_roots = {root for root in roots - sys.stdlib_module_names if root and is_installed(root)}
    requirements = Requirements(
        frozenset(required_modules & (LIGHT_MODULES | HEAVY_MODULES)) - DEFAULT_PRELOADED_MODULES - {"sys"},
        SideEffects.NONE if roots <= _STATELESS_MODULES else SideEffects.ANY,
        tuple(sorted(name for name in modules if name.partition(".")[0] in third_party_roots)),
    )
    return _Imports(
        requirements,
        tuple(_MODULE_HAZARDS[root] for root in roots & _MODULE_HAZARDS.keys()),
        frozenset(re.findall(r"\w+", lines)) - {"sys", *own_modules},
    )


@lru_cache(maxsize=1024)
def is_installed(module: str) -> bool:
    return module in sys.stdlib_module_names or PathFinder.find_spec(module, get_library_paths()) is not None
