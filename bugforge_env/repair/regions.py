"""Fault localization in a project: finds the suspicious regions from the coverage of its tests."""

import ast
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from bugforge_env import source
from bugforge_env.analysis.fault_localization import Coverage, Spectrum
from bugforge_env.analysis.functions import FunctionNode, get_first_line, list_functions
from bugforge_env.harness.projects import BaselineRun
from bugforge_env.harness.projects.baseline import merge_lines
from bugforge_env.repair.target import SuspiciousRegion

_SCORE_EXPONENT = 3
_TRACEBACK_BONUS = 4
_MAX_REGION_LINES = 60
_MAX_SCORE_RATIO = 4
"""Functions are merged into one region if their best line scores are within this factor."""
_NAME_DISCOUNT = 0.5
"""The fraction of its score that a line passes to the definition of a name that it uses."""
_MAX_NAME_HOPS = 3
_IDENTIFIER = re.compile(r"[^\W\d]\w*")

_LineScores = Mapping[int, float]


def list_executed_files(baseline: BaselineRun) -> list[str]:
    """Return the editable files that the import or the selected failing test executes."""
    test_ids = baseline.independent_failures[:1] or baseline.failing_tests
    lines = merge_lines((baseline.load_lines, *(baseline.results[test_id].lines for test_id in test_ids)))
    return [path for path in baseline.source_files if path in lines]


def find_regions(baseline: BaselineRun, codes: Mapping[str, str]) -> list[SuspiciousRegion]:
    """Return the regions of `codes`, which maps paths to their text, most suspicious first."""
    scores = {path: _score_lines(baseline, path) for path in codes}
    regions = []
    for path, code in codes.items():
        for function in list_functions(code):
            if line_scores := {line: scores[path][line] for line in function.body_lines if line in scores[path]}:
                regions.append(SuspiciousRegion(path, line_scores))
    regions += _find_import_regions(baseline, codes, scores)
    return sorted(_merge_regions(regions), key=lambda region: -region.suspiciousness)


def _make_spectrum(baseline: BaselineRun, path: str) -> Spectrum:
    results = baseline.results.values()
    failing = Coverage(result.lines.get(path, frozenset()) for result in results if not result.passed)
    return Spectrum(failing, Coverage(result.lines.get(path, frozenset()) for result in results if result.passed))


def _score_lines(baseline: BaselineRun, path: str) -> _LineScores:
    """Score the lines of `path` that the selected failing test executes, or that any does if none is selected."""
    line_scores = _make_spectrum(baseline, path).score_lines()
    scores = {line: score.suspiciousness**_SCORE_EXPONENT for line, score in line_scores.items()}
    if not baseline.independent_failures:
        return scores
    result = baseline.results[baseline.independent_failures[0]]
    traceback_lines = result.traceback_lines.get(path, frozenset())
    return {
        line: scores.get(line, 0.0) * (_TRACEBACK_BONUS if line in traceback_lines else 1)
        for line in result.lines.get(path, ())
    }


class _ImportUnit(NamedTuple):
    """A statement that the import executes, or the lines of a function that it executes."""

    path: str
    lines: list[int]
    defined_names: list[str]
    identifiers: set[str]
    is_function: bool


def _find_import_regions(
    baseline: BaselineRun, codes: Mapping[str, str], scores: Mapping[str, _LineScores]
) -> list[SuspiciousRegion]:
    """Every test executes import-time code, so its scores come from the lines that use the names that it defines."""
    import_score = _make_spectrum(baseline, "").score_import().suspiciousness ** _SCORE_EXPONENT
    name_scores: dict[str, float] = {}
    units: list[_ImportUnit] = []
    for path, code in codes.items():
        code_lines = code.split("\n")
        for line, score in scores[path].items():
            _propagate_score(name_scores, _IDENTIFIER.findall("".join(code_lines[line - 1 : line])), score)
        units += _list_import_units(path, code, baseline.load_lines.get(path, frozenset()) - scores[path].keys())
    use_counts = Counter(identifier for unit in units for identifier in unit.identifiers)
    definition_counts = Counter(name for unit in units for name in unit.defined_names)
    traceback_lines = merge_lines(baseline.results[test_id].traceback_lines for test_id in baseline.failing_tests)
    unit_scores = [
        max(
            not traceback_lines.get(unit.path, frozenset()).isdisjoint(unit.lines),
            import_score / (2 if unit.is_function else 20),
            *(_NAME_DISCOUNT * name_scores.get(name, 0) / use_counts[name] for name in unit.identifiers),
        )
        for unit in units
    ]
    for _ in range(_MAX_NAME_HOPS):
        for index, unit in enumerate(units):
            inherited = (
                _NAME_DISCOUNT * name_scores.get(name, 0) / definition_counts[name] for name in unit.defined_names
            )
            unit_scores[index] = max((unit_scores[index], *inherited))
            _propagate_score(name_scores, unit.identifiers, unit_scores[index])
    return [
        SuspiciousRegion(unit.path, dict.fromkeys(unit.lines, score / len(unit.lines)), runs_on_import=True)
        for unit, score in zip(units, unit_scores, strict=True)
    ]


def _list_import_units(path: str, code: str, load_lines: frozenset[int]) -> Iterator[_ImportUnit]:
    code_lines = code.split("\n")
    for node in _walk_statements(source.parse_source(code, path)):
        first_line, names = get_first_line(node), _IDENTIFIER.findall(re.split(r"[=(]", code_lines[node.lineno - 1])[0])
        if isinstance(node, FunctionNode):
            first_line, names = get_first_line(node.body[0]), [node.name]
        if lines := [line for line in range(first_line, (node.end_lineno or 0) + 1) if line in load_lines]:
            identifiers = {name for line in lines for name in _IDENTIFIER.findall(code_lines[line - 1])}
            yield _ImportUnit(path, lines, names, identifiers, isinstance(node, FunctionNode))


def _propagate_score(name_scores: dict[str, float], names: Iterable[str], score: float) -> None:
    for name in names:
        name_scores[name] = max(score, name_scores.get(name, 0))


def _walk_statements(parent: ast.Module | ast.ClassDef) -> Iterator[ast.stmt]:
    for node in parent.body:
        if isinstance(node, ast.ClassDef):
            yield from _walk_statements(node)
        elif not isinstance(node, ast.Import | ast.ImportFrom | ast.Pass) and not _is_docstring(node):
            yield node


def _is_docstring(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _merge_regions(regions: list[SuspiciousRegion]) -> list[SuspiciousRegion]:
    """Merge regions of one file that have similar scores, so that they share the parse that proposing edits needs."""
    merged: list[SuspiciousRegion] = []
    for region in sorted(regions, key=lambda region: (region.path, region.runs_on_import, -region.max_line_score)):
        previous = merged[-1] if merged else None
        if (
            previous
            and (previous.path, previous.runs_on_import) == (region.path, region.runs_on_import)
            and previous.max_line_score <= _MAX_SCORE_RATIO * region.max_line_score
            and len(previous.line_scores) + len(region.line_scores) <= _MAX_REGION_LINES
        ):
            merged[-1] = previous._replace(line_scores={**previous.line_scores, **region.line_scores})
        else:
            merged.append(region)
    return merged
