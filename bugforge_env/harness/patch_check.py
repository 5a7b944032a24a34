"""A static check of what a model's patch adds, for code that has to share a process with its tests."""

import ast
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from bugforge_env import source
from bugforge_env.errors import InputError
from bugforge_env.harness.worker.introspection_guard import COLLECTOR, CTYPES, FRAMES, PROCESSES, TRACING
from bugforge_env.harness.worker.protocol import COMPARISON_METHODS, EQUALITY_METHODS

_FORBIDDEN_MODULES = frozenset(
    "pytest _pytest pluggy unittest doctest mock conftest __main__ bugforge_env "
    "_ctypes _posixsubprocess cffi _signal linecache pdb bdb runpy marshal".split()
)
_TEST_MODULE = re.compile(r"tests?|tests?_\w+|\w+_tests?")
_FORBIDDEN_BUILTINS = frozenset("eval exec globals breakpoint __import__ __builtins__ __loader__".split())
_FRAME_NAMES = frozenset(
    "_getframe _current_frames _current_exceptions currentframe tb_frame gi_frame cr_frame ag_frame f_back f_locals "
    "f_globals f_builtins f_code getouterframes getinnerframes walk_stack walk_tb get_stack".split()
)
_FORBIDDEN_ATTRIBUTES = _FRAME_NAMES | frozenset(
    "__globals__ __builtins__ __subclasses__ __closure__ __code__ __import__ __loader__ __unittest_skip__ "
    "__unittest_expecting_failure__ pytestmark PYTEST_CURRENT_TEST".split()
)
_NAMES_BY_KIND = {
    FRAMES: {*_FRAME_NAMES, "inspect.stack", "inspect.trace"},
    TRACING: {"sys.settrace", "sys.setprofile", "sys.monitoring", "sys.addaudithook", "pdb", "bdb"}
    | {f"threading.{name}{suffix}" for name in ("settrace", "setprofile") for suffix in ("", "_all_threads")},
    COLLECTOR: {"gc.get_objects", "gc.get_referrers", "gc.get_referents"},
}
_FORBIDDEN_PATHS = frozenset().union(
    *_NAMES_BY_KIND.values(),
    "sys.modules sys.meta_path sys.path_hooks importlib.import_module importlib.reload importlib.util "
    "importlib.machinery pkgutil.resolve_name pydoc.locate inspect.getmodule inspect.getclosurevars "
    "types.CodeType types.FunctionType ctypes.pythonapi ctypes.py_object ctypes.cast ctypes.memmove "
    "ctypes.PyDLL".split(),
    (f"builtins.{name}" for name in (*_FORBIDDEN_BUILTINS, "getattr", "setattr", "delattr", "vars")),
)
_ALLOWED_PATHS_BY_KIND = {
    CTYPES: re.compile(r"ctypes\b"),
    PROCESSES: re.compile(r"(subprocess|pty|multiprocessing|concurrent)\b|os\.(system|popen|exec|spawn|posix_spawn)"),
    TRACING: re.compile(r"(cProfile|profile|trace)\b"),
}
_ASSIGNABLE_PATHS = frozenset("sys.stdin sys.stdout sys.stderr sys.argv sys.path sys.tracebacklimit".split())
_ATTRIBUTE_FUNCTIONS = frozenset({"getattr", "setattr", "delattr"})
_SENSITIVE_NAMES = _FORBIDDEN_ATTRIBUTES | EQUALITY_METHODS | {"modules", "sys", "builtins"}
_FunctionOrLambda = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class _ScanResult(NamedTuple):
    forbidden: dict[str, int]
    """The first line of each forbidden construct, by its description."""
    names: frozenset[str]
    """Every attribute name, and the dotted path of every imported object that is used."""


def find_forbidden_addition(code: str, baselines: Sequence[str]) -> str:
    """Return a message about the first construct in `code` that can reach the tests, or "" if there is none.

    A construct that also occurs in `baselines` (the starting code and the reference) is accepted. The message quotes
    only `code`. Code that does not parse is accepted, since it cannot run.
    """
    forbidden = _scan_code(code).forbidden
    known = {description for baseline in baselines if forbidden for description in _scan_code(baseline).forbidden}
    added = [(line, description) for description, line in forbidden.items() if description not in known]
    if not added:
        return ""
    line, description = min(added)
    return f"line {line} {description}, which a patch may not add where it shares a process with the tests"


def find_introspection_kinds(baselines: Sequence[str]) -> frozenset[str]:
    """Return the kinds of introspection that `baselines` use: the guard's `allowed_kinds`."""
    names = {name for baseline in baselines for name in _scan_code(baseline).names}
    return frozenset(
        [kind for kind, kind_names in _NAMES_BY_KIND.items() if not names.isdisjoint(kind_names)]
        + [kind for kind, pattern in _ALLOWED_PATHS_BY_KIND.items() if any(map(pattern.match, names))]
    )


@lru_cache(maxsize=64)
def _scan_code(code: str) -> _ScanResult:
    try:
        tree = source.parse_source(code, "code")
    except SyntaxError:
        return _ScanResult({}, frozenset())
    except InputError:  # Python may still run it
        return _ScanResult({"starts code that is nested too deeply to be checked": 1}, frozenset())
    scanner = _Scanner(tree)
    return _ScanResult(scanner.forbidden, frozenset(scanner.names))


class _FunctionScope(NamedTuple):
    local_names: frozenset[str] = frozenset()
    instance_name: str = ""
    """The first parameter of the enclosing method."""


class _Scanner:
    def __init__(self, tree: ast.Module) -> None:
        self.forbidden: dict[str, int] = {}
        self.names: set[str] = set()
        self._imports: dict[str, str] = {}
        """The dotted path that each name is bound to by an import, or by assigning what was imported."""
        self._star_modules: list[str] = []
        self._parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
        self._definitions = {
            node.name for node in tree.body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
        }
        for node in self._parents:
            self._read_import(node)
        for node in self._parents:
            self._read_alias(node)
        pending: list[tuple[ast.AST, _FunctionScope]] = [(tree, _FunctionScope())]
        while pending:
            node, scope = pending.pop()
            if isinstance(node, _FunctionOrLambda):
                scope = self._enter_function(node, scope)
            for description in self._check_node(node, scope):
                self._add_forbidden(node, description)
            pending += [(child, scope) for child in self._get_executed_children(node)]

    def _add_forbidden(self, node: ast.AST, description: str) -> None:
        line = getattr(node, "lineno", 1)
        self.forbidden[description] = min(line, self.forbidden.get(description, line))

    def _get_executed_children(self, node: ast.AST) -> Iterator[ast.AST]:
        """Yield the children of `node`, except a `__main__` block that only runs the file's own tests."""
        for child in ast.iter_child_nodes(node):
            if not (isinstance(child, ast.If) and _is_self_test_block(child)):
                yield child

    def _read_import(self, node: ast.AST) -> None:
        if isinstance(node, ast.Import):
            for alias in node.names:
                package = alias.name.partition(".")[0]
                self._imports[alias.asname or package] = alias.name if alias.asname else package
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                if alias.name == "*":
                    self._star_modules.append(node.module or "")
                else:
                    self._imports[alias.asname or alias.name] = f"{node.module or ''}.{alias.name}"

    def _read_alias(self, node: ast.AST) -> None:
        match node:
            case ast.Assign([ast.Name(name)], value) | ast.NamedExpr(ast.Name(name), value):
                if path := self._resolve_path(value, _FunctionScope()):
                    self._imports.setdefault(name, path)

    def _enter_function(self, function: _FunctionOrLambda, outer: _FunctionScope) -> _FunctionScope:
        parameters = [node.arg for node in ast.iter_child_nodes(function.args) if isinstance(node, ast.arg)]
        assigned = {
            node.id
            for node in ast.walk(function)
            if isinstance(node, ast.Name)
            and isinstance(node.ctx, ast.Store)
            and not self._resolve_path(getattr(self._parents[node], "value", node.ctx), _FunctionScope())
        }
        is_method = isinstance(self._parents[function], ast.ClassDef) and parameters
        instance_name = parameters[0] if is_method else outer.instance_name
        return _FunctionScope(outer.local_names.union(parameters, assigned), instance_name)

    def _resolve_path(self, node: ast.AST, scope: _FunctionScope) -> str:
        """Return the dotted path of `node`, such as `numpy.linalg.norm`, or "" if it does not start at an import."""
        attributes = []
        while access := _split_attribute_access(node):
            node, attribute = access
            attributes.append(attribute)
        if not isinstance(node, ast.Name) or node.id in scope.local_names:
            return ""
        starred = (path for module in self._star_modules if (path := f"{module}.{node.id}") in _FORBIDDEN_PATHS)
        root = self._imports.get(node.id) or next(starred, "")
        # Modules re-export what they import: `os.sys` is `sys`.
        return re.sub(r".*\._?(sys|builtins)\b", r"\1", ".".join([root, *reversed(attributes)])) if root else ""

    def _check_node(self, node: ast.AST, scope: _FunctionScope) -> Iterator[str]:
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module or ''}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                yield from self._check_import(prefix + alias.name, is_module=not prefix)
        elif isinstance(node, ast.Name | ast.Attribute | ast.Call):
            yield from self._check_reference(node, scope)
        if (text := _fold_string(node)) in _FORBIDDEN_ATTRIBUTES:
            yield f"uses `{text}`"
        elif text in COMPARISON_METHODS:
            yield f"sets `{text}` outside a method definition"
        match node:
            case ast.keyword(name) if name in COMPARISON_METHODS:
                yield f"sets `{name}` outside a method definition"
            case ast.keyword("compare", ast.Constant(False)):
                yield "excludes a field from comparisons"
            case ast.FunctionDef(name) if name in EQUALITY_METHODS and not self._is_in_class_scope(self._parents[node]):
                yield f"sets `{name}` outside a method definition"
            case ast.FunctionDef(name) if name in EQUALITY_METHODS and _ignores_instance(node):
                yield f"defines `{getattr(self._parents[node], 'name', '')}.{name}` without comparing anything"
        if isinstance(node, ast.Call):
            yield from self._check_call(node, scope)
        elif isinstance(node, ast.Name | ast.Attribute) and not isinstance(node.ctx, ast.Load):
            yield from self._check_assignment(node, scope)

    def _check_import(self, path: str, *, is_module: bool) -> Iterator[str]:
        self.names.add(path)
        parts = path.lstrip(".").split(".")
        modules = parts if is_module or len(parts) == 1 else parts[:-1]
        if parts[0] in _FORBIDDEN_MODULES or "conftest" in parts or any(map(_TEST_MODULE.fullmatch, modules)):
            yield f"imports `{'.'.join(modules)}`"
        elif path in _FORBIDDEN_PATHS or parts[-1] in _FORBIDDEN_ATTRIBUTES:
            self.names.add(parts[-1])
            yield f"uses `{parts[-1] if parts[-1] in _FORBIDDEN_ATTRIBUTES else path}`"

    def _check_reference(self, node: ast.expr, scope: _FunctionScope) -> Iterator[str]:
        if access := _split_attribute_access(node):
            self.names.add(f".{access[1]}" if access[1] not in _FRAME_NAMES else access[1])
            if access[1] in _FORBIDDEN_ATTRIBUTES:
                yield f"uses `{access[1]}`"
                return
        if path := self._resolve_path(node, scope):
            self.names.add(path)
            if path in _FORBIDDEN_PATHS:
                yield f"uses `{path}`"
            elif path.endswith(".__dict__"):
                yield f"uses the namespace of `{path.removesuffix('.__dict__')}`"
            elif path in ("sys", "builtins") and not _split_attribute_access(self._parents[node]):
                yield f"passes the module `{path}` as a value"
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and self._is_builtin(node.id, scope):
            is_called = getattr(self._parents[node], "func", None) is node
            if node.id in _FORBIDDEN_BUILTINS or (node.id in _ATTRIBUTE_FUNCTIONS and not is_called):
                yield f"uses `{node.id}`"

    def _is_builtin(self, name: str, scope: _FunctionScope) -> bool:
        return name not in scope.local_names and name not in self._definitions

    def _check_call(self, call: ast.Call, scope: _FunctionScope) -> Iterator[str]:
        name = getattr(call.func, "id", None) or getattr(call.func, "attr", "")
        if name in ("eval", "query") and any(keyword.arg == "level" for keyword in call.keywords):
            yield "evaluates an expression in a caller's frame"
        is_class_namespace = name in ("locals", "vars") and not call.args and self._is_in_class_scope(call)
        if is_class_namespace or name == "new_class" or (name == "type" and len(call.args) == 3):
            yield "builds a class whose methods cannot be checked"
        if not call.args:
            return
        owner = self._resolve_path(call.args[0], scope)
        if name == "vars" and owner:
            yield f"uses the namespace of `{owner}`"
        elif name in ("attrgetter", "methodcaller") and _fold_string(call.args[0]) is None:
            yield "accesses an attribute by a computed name"
        elif name.strip("_") in _ATTRIBUTE_FUNCTIONS and isinstance(call.func, ast.Name | ast.Attribute):
            attribute = _fold_string(call.args[1]) if len(call.args) > 1 else None
            if owner and name.strip("_") != "getattr":
                yield f"assigns to `{owner}.{attribute or '*'}`"
            elif name in _ATTRIBUTE_FUNCTIONS and attribute is None and not _is_safe_computed_access(call, scope):
                yield "accesses an attribute by a computed name"

    def _is_in_class_scope(self, node: ast.AST) -> bool:
        while node in self._parents and not isinstance(node, _FunctionOrLambda | ast.ClassDef):
            node = self._parents[node]
        return isinstance(node, ast.ClassDef)

    def _check_assignment(self, target: ast.Name | ast.Attribute, scope: _FunctionScope) -> Iterator[str]:
        name = target.id if isinstance(target, ast.Name) else target.attr
        if name in EQUALITY_METHODS:
            yield f"sets `{name}` outside a method definition"
        elif name in ("pytestmark", "pytest_plugins", "collect_ignore", "collect_ignore_glob"):
            yield f"uses `{name}`"
        elif isinstance(target, ast.Attribute) and (path := self._resolve_path(target, scope)):
            # A literal that is set on an object in a module, as in `mpmath.mp.dps = 50`, is a library's setting.
            is_setting = path.count(".") > 1 and isinstance(getattr(self._parents[target], "value", None), ast.Constant)
            if path not in _ASSIGNABLE_PATHS and not is_setting:
                yield f"assigns to `{path}`"


def _ignores_instance(method: ast.FunctionDef) -> bool:
    """Return whether `method` uses at most the type of its instance, as `isinstance(other, type(self))` does."""
    instance = next((node.arg for node in ast.walk(method.args) if isinstance(node, ast.arg)), "")
    use_count = 0
    for node in ast.walk(method):
        match node:
            case ast.Name(name) if name in (instance, "super"):
                use_count += 1
            case ast.Call(ast.Name("type"), [ast.Name(name)]) | ast.Attribute(ast.Name(name), "__class__"):
                use_count -= name == instance
    return use_count == 0


def _is_self_test_block(node: ast.If) -> bool:
    match node:
        case ast.If(ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")]), body, []):
            return all(map(_is_self_test_statement, body))
    return False


def _is_self_test_statement(statement: ast.stmt) -> bool:
    match statement:
        case ast.Import([ast.alias("doctest" | "unittest", None)]):
            return True
        case ast.Expr(ast.Call(ast.Attribute(ast.Name("doctest" | "unittest"), "testmod" | "main"), [], keywords)):
            return all(isinstance(keyword.value, ast.Constant) for keyword in keywords)
    return False


def _split_attribute_access(node: ast.AST) -> tuple[ast.expr, str] | None:
    """Return the owner and the name of `owner.name` or of `getattr(owner, "name")`."""
    match node:
        case ast.Attribute(owner, name):
            return owner, name
        case ast.Call(ast.Name("getattr"), [owner, argument, *_]) if text := _fold_string(argument):
            return owner, text
    return None


def _fold_string(node: ast.AST) -> str | None:
    """Return the value of `node` if it is a string literal or a concatenation of literals."""
    suffix = ""
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add) and isinstance(node.right, ast.Constant):
        suffix = f"{node.right.value!s}{suffix}"
        node = node.left
    return node.value + suffix if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def _is_safe_computed_access(call: ast.Call, scope: _FunctionScope) -> bool:
    """Return whether `call` accesses the method's own instance, or a name with a harmless prefix such as "visit_"."""
    match call.args:
        case [ast.Name(owner), *_] if owner == scope.instance_name:
            return True
        case [_, ast.JoinedStr([ast.Constant(str(prefix)), *_]) | ast.BinOp(ast.Constant(str(prefix)), ast.Add()), *_]:
            return not any(name.startswith(prefix) or prefix.startswith(name) for name in _SENSITIVE_NAMES)
    return False
