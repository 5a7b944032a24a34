"""The text of the patch view's prompts and feedback."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from bugforge_env import source
from bugforge_env.analysis.diffs import unified_diff
from bugforge_env.dataset.test_writing.restrictions import ALLOWED_MODULES
from bugforge_env.display import escape_control_characters
from bugforge_env.env.state import Attempt
from bugforge_env.harness import Outcome, TestReport
from bugforge_env.patches import NO_CHANGES, format_code_block
from bugforge_env.task import Program, Task

PROMPTS = {
    "minimal": "Fix the bugs in the Python code below. Change as little as you can: leave every correct line as it is.",
    "free": "Fix the bugs in the Python code below. You may change it in any way.",
}
"""The repair instructions, by the name that the `prompt` option takes."""

IMPLEMENT_INSTRUCTION = (
    "Write the Python code below so that it passes the tests. It must also be right for inputs that they leave out."
)
MORE_TESTS_NOTICE = "Further tests may appear once these pass."
_TEST_RULES = (
    "Use plain asserts that state exactly what the code should return or raise: a test that accepts other wrong "
    "results does not count. "
    f"You may import only {', '.join(ALLOWED_MODULES)}, and may not inspect the code."
)
WRITE_TEST_INSTRUCTION = (
    "The Python code below has a bug. Do not fix it: write a test that fails on this code, and passes on code that "
    f"does what the description says. The first test that fails on this code is your answer. {_TEST_RULES}"
)
FIND_INPUT_INSTRUCTION = (
    "The Python code below has a bug that nobody has reported. Do not fix it yet: first find an input that the "
    "description allows and the code gets wrong, and write a test that asserts the right result for it. The first test "
    "that fails on this code is final, and you will not be told whether it is right. Then you fix the code. "
    f"{_TEST_RULES}"
)
_FIX_EXPOSED_BUG_INSTRUCTION = (
    "The fix must pass your test, and be right for every other input that the description allows."
)
_TEST_REPLY_FORMAT = "Reply with the whole test file in one Python code block."
ANSWER_INSTRUCTION = "Solve this problem with a Python function."
_ANSWER_REPLY_FORMAT = "Reply with the whole function, and whatever it needs, in one Python code block."

_MAY_BE_CORRECT_NOTICE = "The code may already be correct. If it is, change nothing."
_PATCH_REPLY_FORMAT = (
    "Reply with the whole program in one Python code block. A unified diff against the code above is also accepted, "
    "and so are blocks of <<<<<<< SEARCH, =======, >>>>>>> REPLACE."
)
_NO_CHANGES_REPLY_FORMAT = f"To change nothing, reply {NO_CHANGES}."
_FILE_EDITING_TEMPLATE = "Edit {path} in this folder, in place. Changes to any other file are ignored."
_TESTS_PATH_TEMPLATE = "The tests are in {path}. They run with the names that the code defines already in scope."
_TOOL_REPLY_FORMAT = (
    "Submit your patch with the `submit_patch` tool: the whole program, a diff or search/replace blocks."
)
INSTRUCTIONS_FILE_TEMPLATE = "Follow the instructions in {path}."
EPISODE_OVER_NOTICE = "The episode is over."

_MAX_TESTS_CHARS = 8_000
_MAX_DIFF_CHARS = 3_000
_MAX_OUTPUT_CHARS = 1_000
_MAX_MESSAGE_CHARS = 400
_MAX_SHOWN_FAILURES = 5
_MAX_SHOWN_ATTEMPTS = 5
# These differ from run to run, and equal seeds must give equal observations.
_MEMORY_ADDRESS_PATTERN = re.compile(r"(?<= at )0x[0-9a-fA-F]{6,}")
_SCRATCH_DIRECTORY_PATTERN = re.compile(r"(?<![^\s'\"(])[^\s'\"(]*?bugforge-\w+[/\\]scratch")


class Turn(NamedTuple):
    """One reply and its result."""

    attempt: Attempt
    error: str = ""
    """Why the reply could not be applied."""
    test: str = ""
    """The code of the reply, if it was a test."""


class Observation(str):
    """A prompt. For agents that work on files, its attributes hold the same content in parts."""

    program: Program
    tests: str | None
    """None at a feedback level that does not show them."""
    task_text: str
    """The prompt without its last paragraph, on how to reply."""


def make_patch_prompt(
    instruction: str,
    description: str,
    program: Program,
    tests: str | None,
    report: TestReport | None,
    turns: Sequence[Turn],
    *,
    may_be_correct: bool = False,
) -> Observation:
    """Return the prompt that asks for a patch of `program`. `tests` and `report` are None if they are withheld."""
    sections = {
        "Description": description.strip(),
        "Earlier attempts": _number_attempts([describe_turn(turn, shows_counts=report is not None) for turn in turns]),
        f"Code ({program.path})": format_code_block(program.code) if program.code.strip() else "",
        "Tests": format_code_block(_truncate_text(source.normalize_source(tests), _MAX_TESTS_CHARS)) if tests else "",
        "Test results": describe_report(report) if report else "",
    }
    instruction_text = f"{instruction} {_MAY_BE_CORRECT_NOTICE}" if may_be_correct else instruction
    reply_format = f"{_PATCH_REPLY_FORMAT} {_NO_CHANGES_REPLY_FORMAT}" if may_be_correct else _PATCH_REPLY_FORMAT
    return _assemble_prompt(instruction_text, sections, reply_format, program, tests)


def make_test_prompt(
    instruction: str, description: str, buggy_program: Program, test_file: Program, turns: Sequence[Turn]
) -> Observation:
    """Return the prompt that asks for a version of `test_file` that fails on `buggy_program`."""
    sections = {
        "Description": description.strip(),
        "Earlier attempts": _number_attempts(list(map(describe_test_turn, turns))),
        f"Code ({buggy_program.path})": format_code_block(buggy_program.code),
        f"Test file ({test_file.path})": format_code_block(test_file.code),
    }
    return _assemble_prompt(instruction, sections, _TEST_REPLY_FORMAT, test_file, None)


def make_fix_prompt(
    instruction: str, description: str, program: Program, test: str, report: TestReport | None, turns: Sequence[Turn]
) -> Observation:
    """Return the prompt that asks for a fix after the agent's `test` failed.

    The last outcome of `report` belongs to `test`.
    """
    last_test_index = max(index for index, turn in enumerate(turns) if turn.test)
    sections = {
        "Description": description.strip(),
        "Earlier attempts": _number_attempts(
            [describe_turn(turn, shows_counts=False) for turn in turns[last_test_index + 1 :]]
        ),
        f"Code ({program.path})": format_code_block(program.code),
        "Your test": format_code_block(_truncate_text(test, _MAX_TESTS_CHARS)),
        "It fails": _describe_failure(report.outcomes[-1]) if report and not report.all_passed else "",
    }
    return _assemble_prompt(
        f"{instruction} {_FIX_EXPOSED_BUG_INSTRUCTION}", sections, _PATCH_REPLY_FORMAT, program, test
    )


def make_answer_prompt(instruction: str, task: Task) -> Observation:
    return _assemble_prompt(instruction, {"Problem": task.description}, _ANSWER_REPLY_FORMAT, task.program, None)


def _number_attempts(attempts: Sequence[str]) -> str:
    return "\n\n".join(
        f"Attempt {number}: {text}" for number, text in list(enumerate(attempts, 1))[-_MAX_SHOWN_ATTEMPTS:]
    )


def _assemble_prompt(
    instruction_text: str, sections: dict[str, str], reply_format: str, program: Program, tests: str | None
) -> Observation:
    task_text = "\n\n".join([instruction_text, *(f"## {title}\n{body}" for title, body in sections.items() if body)])
    observation = Observation(f"{task_text}\n\n{reply_format}\n")
    observation.program, observation.tests, observation.task_text = program, tests, task_text
    return observation


def make_file_editing_prompt(observation: Observation, tests_path: str) -> str:
    """Return `observation` as a prompt for an agent that edits files, with the tests at `tests_path`."""
    reply_format = _FILE_EDITING_TEMPLATE.format(path=observation.program.path)
    if observation.tests is not None:
        reply_format += " " + _TESTS_PATH_TEMPLATE.format(path=tests_path)
    return f"{observation.task_text}\n\n{reply_format}\n"


def make_tool_prompt(observation: Observation) -> str:
    """Return `observation` as a prompt for a model that calls the `submit_patch` tool."""
    return f"{observation.task_text}\n\n{_TOOL_REPLY_FORMAT}\n"


def describe_turn(turn: Turn, *, shows_counts: bool) -> str:
    attempt = turn.attempt
    if turn.error:
        return f"The patch was not applied: {escape_control_characters(turn.error)}."
    if attempt.result is None:
        return "The reply changed nothing."
    (old_program, _, _), (new_program, report, _) = attempt.base, attempt.result
    verdict = "passed the tests" if report.all_passed else "failed"
    if shows_counts:
        verdict = f"passed {report.passed} of {report.total} tests"
    diff = _truncate_text(unified_diff(old_program.code, new_program.code, new_program.path), _MAX_DIFF_CHARS)
    return f"This change {verdict}, and was {'kept' if attempt.kept else 'undone'}.\n{format_code_block(diff, 'diff')}"


def describe_new_tests(tests: str) -> str:
    return f"The tests are now:\n{format_code_block(_truncate_text(tests, _MAX_TESTS_CHARS))}"


def describe_test_turn(turn: Turn) -> str:
    if (result := turn.attempt.result) is None:
        return describe_turn(turn, shows_counts=False)
    rejection_reason = _truncate_text(_normalize_output(result.report.outcomes[0].message), _MAX_MESSAGE_CHARS)
    verdict = f"This does not count: {rejection_reason}." if rejection_reason else "This fails on the buggy code."
    return f"{verdict}\n{format_code_block(_truncate_text(turn.test, _MAX_DIFF_CHARS))}"


def describe_report(report: TestReport) -> str:
    failures = [outcome for outcome in report.outcomes if outcome.status != "passed"]
    lines = [f"{report.passed} of {report.total} tests pass."]
    if failures and not report.loaded:
        lines.append(f"The code does not load: {_describe_failure(failures[0])}")
    else:
        lines += [f"- {outcome.name}\n  {_describe_failure(outcome)}" for outcome in failures[:_MAX_SHOWN_FAILURES]]
        lines += [f"- and {len(failures) - _MAX_SHOWN_FAILURES} more"] * (len(failures) > _MAX_SHOWN_FAILURES)
    if failures and report.output.strip():
        lines += [
            "It printed:",
            format_code_block(_truncate_text(_normalize_output(report.output), _MAX_OUTPUT_CHARS), "text"),
        ]
    return "\n".join(lines)


def _describe_failure(outcome: Outcome) -> str:
    if outcome.status == "timeout":  # the line is nondeterministic, and the limit would reveal the reference's work
        return "ran out of time"
    message = _truncate_text(_normalize_output(outcome.message), _MAX_MESSAGE_CHARS) or outcome.status
    return f"{message} (line {outcome.line})" if outcome.line else message


def _normalize_output(text: str) -> str:
    return escape_control_characters(_SCRATCH_DIRECTORY_PATTERN.sub(".", _MEMORY_ADDRESS_PATTERN.sub("0x...", text)))


def _truncate_text(text: str, max_chars: int) -> str:
    if len(text) <= max_chars:
        return text
    whole_lines = text[: text.rfind("\n", max_chars // 2, max_chars) + 1]
    return f"{whole_lines or text[:max_chars]}[the rest is left out]"
