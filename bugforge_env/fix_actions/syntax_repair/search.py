"""Best-first search for short chains of text edits that make a program compile.

Compiling is far cheaper than a test run, so many edits can be tried before any test runs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from heapq import heappop, heappush
from typing import NamedTuple

import libcst as cst

from bugforge_env.analysis.diffs import find_changed_span
from bugforge_env.fix_actions.edit import Edit, Proposal
from bugforge_env.fix_actions.registry import Operator
from bugforge_env.fix_actions.site import Scope, Site
from bugforge_env.fix_actions.syntax_repair.anomalies import count_anomalies
from bugforge_env.fix_actions.syntax_repair.fault import Fault, find_syntax_fault
from bugforge_env.fix_actions.syntax_repair.tokens import TextEdit

_MAX_COMPILES = 300
_MIN_COMPILES = 6
_MAX_COMPILED_CHARS = 1_500_000
"""The total size that one search may compile, so a long file gets fewer compiles."""
_MAX_COMPLETE_CHAINS = 16
_MAX_PARTIAL_CHAINS = 6
_MIN_RELATIVE_PRIORITY = 0.02
"""Once a chain compiles, the search stops at edits below this fraction of that chain's priority."""
_ANOMALY_PENALTY = 0.3
_SAME_LINE_PROGRESS = 0.6
_PARTIAL_CHAIN_WEIGHT = 0.3
_TOKENIZER_ERROR_PHRASES = ("unterminated", "never closed", "unmatched", "does not match", "character", "literal")
_EMPTY_MODULE = cst.Module([])


class _ChainStep(NamedTuple):
    operator_name: str
    edit: TextEdit


@dataclass(slots=True)
class _EditChain:
    """A node of the search: a sequence of edits and the resulting program."""

    code: str
    fault: Fault | None
    steps: tuple[_ChainStep, ...] = ()
    plausibility: float = 1.0
    priority: float = 1.0
    best_child_plausibility: float = 0.0
    """The plausibility of the first edit that got past the line of `fault`."""


def propose_syntax_repairs(fault: Fault, operators: Sequence[Operator]) -> list[Proposal]:
    """Return edits by `operators` that make `fault.code` compile.

    If none is found, return those that get furthest past the first error, with lower weights.
    """
    complete_chains, partial_chains = _search_chains(fault, operators)
    if complete_chains:
        anomaly_counts = [count_anomalies(chain.code) for chain in complete_chains]
        scored_chains = [
            (chain, chain.plausibility * _ANOMALY_PENALTY ** min(9, anomaly_count - min(anomaly_counts)))
            for chain, anomaly_count in zip(complete_chains, anomaly_counts, strict=True)
        ]
    else:
        partial_chains.sort(key=lambda chain: (-chain.priority, -len(chain.steps)))
        scored_chains = [(chain, chain.priority) for chain in partial_chains[:_MAX_PARTIAL_CHAINS]]
    line = fault.line
    span, line_range = (line.start, line.end), (line.number, line.number)
    site = Site(_EMPTY_MODULE, None, "", fault.code, *span, span, line.number, line_range, 0, Scope(), [])
    max_score = max((score for _, score in scored_chains), default=1.0)
    max_weight = 1.0 if complete_chains else _PARTIAL_CHAIN_WEIGHT
    return [
        Proposal(_merge_steps(fault.code, chain), site, max_weight * (score / max_score))
        for chain, score in scored_chains
        if score >= max_score * _MIN_RELATIVE_PRIORITY / 4
    ]


def _search_chains(fault: Fault, operators: Sequence[Operator]) -> tuple[list[_EditChain], list[_EditChain]]:
    """Return the chains that compile, and those that only make progress.

    An edit's priority is relative to the best edit that resolved the same error, so long chains are expanded too.
    """
    # An entry without a step stands for all the steps of its chain, which are generated only if one may be needed.
    queue: list[tuple[float, int, int, _EditChain, _ChainStep | None]] = [
        (-1.0, 0, -1, _EditChain(fault.code, fault), None)
    ]
    seen_hashes = {hash(fault.code)}
    complete_chains: list[_EditChain] = []
    partial_chains: list[_EditChain] = []
    compile_budget = max(_MIN_COMPILES, min(_MAX_COMPILES, _MAX_COMPILED_CHARS // len(fault.code)))
    min_priority = 0.0
    while queue and compile_budget > 0 and len(complete_chains) < _MAX_COMPLETE_CHAINS and -queue[0][0] >= min_priority:
        negated_priority, chain_number, _, parent, step = heappop(queue)
        if step is None:
            if parent.fault and not (complete_chains and _is_dominated(parent, 1.0, complete_chains[0])):
                for index, step in enumerate(_generate_steps(parent.fault, operators)):
                    heappush(queue, (negated_priority * step.edit.plausibility, chain_number, index, parent, step))
            continue
        start, end, text, plausibility = step.edit
        if complete_chains and _is_dominated(parent, plausibility, complete_chains[0]):
            continue
        code = parent.code[:start] + text + parent.code[end:]
        if hash(code) in seen_hashes:
            continue
        seen_hashes.add(hash(code))
        compile_budget -= 1
        next_fault = find_syntax_fault(code)
        progress = _measure_progress(parent.fault, next_fault, step.edit) if parent.fault and next_fault else 1.0
        if not progress:
            continue
        if progress == 1:
            parent.best_child_plausibility = parent.best_child_plausibility or plausibility
        relative_plausibility = min(1.0, plausibility / max(parent.best_child_plausibility or 1.0, 0.2))
        chain = _EditChain(
            code,
            next_fault,
            (*parent.steps, step),
            plausibility=parent.plausibility * plausibility * 0.8,
            priority=parent.priority * relative_plausibility * progress,
        )
        if next_fault:
            partial_chains.append(chain)
            heappush(queue, (-chain.priority, len(partial_chains), -1, chain, None))
        else:
            complete_chains.append(chain)
            min_priority = min_priority or -negated_priority * _MIN_RELATIVE_PRIORITY
            compile_budget -= 2  # the cost of `count_anomalies`
    return complete_chains, partial_chains


def _is_dominated(parent: _EditChain, plausibility: float, complete_chain: _EditChain) -> bool:
    """Return whether extending `parent` gives a longer and far less plausible chain than `complete_chain`.

    Such a chain mostly repairs errors that its own edits introduced.
    """
    return (
        len(parent.steps) >= len(complete_chain.steps)
        and parent.plausibility * plausibility < 0.15 * complete_chain.plausibility
    )


def _generate_steps(fault: Fault, operators: Sequence[Operator]) -> Iterator[_ChainStep]:
    for operator in operators:
        for start, end, text, plausibility in operator.rule(fault):
            if plausibility > 0:
                yield _ChainStep(operator.name, TextEdit(start, end, text, min(1.0, operator.prior * plausibility)))


def _measure_progress(old: Fault, new: Fault, edit: TextEdit) -> float:
    """Return 1 if `edit` got past the line of `old`, less if `new` is another error on that line, and otherwise 0."""
    if new.is_compiler_error != old.is_compiler_error:
        return float(new.is_compiler_error)
    added_line_count = new.code.count("\n") - old.code.count("\n")
    shifted_line_number = old.line_number + (edit.start <= old.line.end) * added_line_count
    if new.line_number > shifted_line_number:
        return 1.0
    if new.line_number < shifted_line_number:
        return float(new.line.end < edit.start)  # an error before the edit existed already, masked by `old`
    masks_other_errors = old.is_indentation_error or _is_tokenizer_error(old)
    if masks_other_errors and new.message != old.message and new.is_indentation_error <= old.is_indentation_error:
        return _SAME_LINE_PROGRESS
    is_further = new.offset >= edit.start + len(edit.text) and new.line.end - new.offset < old.line.end - old.offset
    return _SAME_LINE_PROGRESS * (is_further and not _is_tokenizer_error(new))


def _is_tokenizer_error(fault: Fault) -> bool:
    """Return whether the tokenizer raised `fault`. Such an error masks any parser error at an earlier offset."""
    return any(phrase in fault.message for phrase in _TOKENIZER_ERROR_PHRASES)


def _merge_steps(code: str, chain: _EditChain) -> Edit:
    """Return one edit of `code` for all of `chain`: a single inline edit as it is, otherwise the changed lines."""
    operator_name, (start, end, new_text, _) = chain.steps[0]
    affected_text = code[start:end] + new_text
    if len(chain.steps) > 1 or "\n" in affected_text or not affected_text.strip():
        old_lines, new_lines = code.split("\n"), chain.code.split("\n")
        # The span keeps at least one line on each side, so that it never has to include a line ending of its own.
        max_common_count = min(len(old_lines), len(new_lines)) - 1
        span = find_changed_span(old_lines, new_lines)
        prefix_count = min(span.old_start, max_common_count)
        suffix_count = min(len(old_lines) - span.old_stop, max_common_count - prefix_count)
        start = sum(len(line) + 1 for line in old_lines[:prefix_count])
        end = len(code) - sum(len(line) + 1 for line in old_lines[len(old_lines) - suffix_count :])
        new_text = "\n".join(new_lines[prefix_count : len(new_lines) - suffix_count])
    return Edit(operator_name, "Module", code.count("\n", 0, start) + 1, start, end, code[start:end], new_text)
