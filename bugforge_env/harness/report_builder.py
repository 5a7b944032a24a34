"""Builds a `TestReport` from the records of one or more worker processes."""

from functools import lru_cache
from operator import attrgetter
from typing import Any

from bugforge_env.errors import InvalidTestsError
from bugforge_env.harness.base_worker import JobResult, Termination
from bugforge_env.harness.example_checker import check_example
from bugforge_env.harness.report import ExecutionMode, Outcome, TestReport, decode_accesses
from bugforge_env.harness.suite import Suite
from bugforge_env.harness.worker.protocol import (
    COLLECTED_TEST,
    FIRST_STEP,
    INVALID_TESTS,
    LOAD,
    OUTPUT,
    PREPARE,
    VIOLATION,
    split_record,
)

_MAX_CACHED_RECORDS = 1024
_SKIPPED: Any = "skipped"
_STATUSES = {"passed", "failed", "error", "timeout", _SKIPPED}
_NOT_RUN = Outcome("", "timeout", "not run: earlier tests used up the time")
_NOT_RUN_OPTIONAL = _NOT_RUN._replace(status=_SKIPPED)
_PASSED = Outcome("", "passed")
_NO_LINES: frozenset[int] = frozenset()
_get_status = attrgetter("status")


@lru_cache(maxsize=4096)
def _parse_lines(text: str) -> frozenset[int]:
    return frozenset(map(int, text.split(","))) if text else frozenset()


@lru_cache(maxsize=_MAX_CACHED_RECORDS)  # most tests have the same outcome on many edits
def _parse_unit_record(suite: Suite, has_coverage: bool, record: str) -> tuple[int, Outcome]:
    """Return the unit and the outcome in `record`, or raise ValueError if it is malformed."""
    fields: list[Any] = split_record(record)
    number, status, message, expected, actual, line, limit, last_line, lines, obstacle, accesses = fields
    if status not in _STATUSES:
        raise ValueError(f"unknown status {status!r}")
    index = (unit := int(number)) - FIRST_STEP
    if not has_coverage:
        lines = last_line = ""
    return unit, Outcome(
        suite.steps[index].name if 0 <= index < len(suite.steps) else "",
        status,
        message,
        expected or None,
        actual or None,
        int(line) if line else None,
        _parse_lines(lines),
        int(last_line or 0) or None,
        limit or None,
        obstacle,
        decode_accesses(accesses) if accesses else (),
    )


@lru_cache(maxsize=4096)  # a filtered run skips nearly all tests
def _build_not_run(name: str) -> Outcome:
    return _NOT_RUN._replace(name=name)


class ReportBuilder:
    """Collects the outcomes of `suite`, across as many processes as crashes require."""

    def __init__(self, suite: Suite, skipped_units: frozenset[int], *, coverage: bool) -> None:
        self._suite, self._coverage = suite, coverage
        self._collection_unit = FIRST_STEP + len(suite.steps)
        self._unit_outcomes: dict[int, Outcome] = {}
        self._collected_tests: list[tuple[str, bool]] = []
        """The name of each collected test, and whether it is optional: counted only if it runs."""
        self._violation = self.output = ""
        self._max_executed_lines, self._max_test_seconds = 0, 0.0
        self.skipped_units = skipped_units
        """The units that the next process skips."""

    def add_job_result(self, result: JobResult) -> None:
        collected_tests, output, outcomes = [], [], self._unit_outcomes
        for record in result.records:
            try:
                if record[0].isdigit():
                    unit, outcome = _parse_unit_record(self._suite, self._coverage, record)
                    # A unit that ran before a crash runs again only for its side effects. Only LOAD can have several
                    # outcomes.
                    if unit not in outcomes or (unit == LOAD and self._is_loaded):
                        outcomes[unit] = outcome
                    continue
                kind, *fields = split_record(record)
                if kind == OUTPUT:
                    output.append(fields[1])
                elif kind == COLLECTED_TEST:
                    collected_tests.append((fields[1], bool(fields[0])))
                elif kind == VIOLATION:
                    self._violation = fields[0]
                elif kind == INVALID_TESTS and result.unit == PREPARE:
                    raise InvalidTestsError(fields[0])
            except InvalidTestsError:
                raise
            except ValueError, IndexError:  # malformed: the code wrote to the shared memory
                continue
        self._collected_tests = self._collected_tests or collected_tests
        self.output = "".join(output) or self.output
        self._max_executed_lines = max(self._max_executed_lines, result.max_executed_lines)
        self._max_test_seconds = max(self._max_test_seconds, result.max_test_seconds)

    @property
    def _is_loaded(self) -> bool:
        return self._unit_outcomes.get(LOAD, _NOT_RUN).status == "passed"

    def add_termination(self, unit: int, termination: Termination) -> bool:
        """Fail the `unit` that was running when the process ended. Return True if another process can run more."""
        exited_after_memory_error = (
            self._unit_outcomes.get(unit, _NOT_RUN).limit == "memory" and unit not in self.skipped_units
        )
        # The process died between two tests, so the next test fails.
        if unit in self._unit_outcomes and unit >= self._collection_unit and not exited_after_memory_error:
            unit = next(
                later for later in range(unit, unit + len(self._unit_outcomes) + 1) if later not in self._unit_outcomes
            )
        if unit in self.skipped_units:
            return False
        failure = Outcome("", termination.status, termination.message, limit=termination.limit)
        if unit not in self._unit_outcomes or (unit == LOAD and self._is_loaded):
            self._unit_outcomes[unit] = failure
        # Later steps may need the side effects of earlier ones, so steps run again unless they timed out.
        finished_units = (
            index
            for index, outcome in self._unit_outcomes.items()
            if index > self._collection_unit or outcome.status == "timeout"
        )
        self.skipped_units |= {unit, *finished_units}
        if unit == LOAD:
            return bool(self._suite.framework)
        last_unit = (
            self._collection_unit + len(self._collected_tests) if self._suite.framework else self._collection_unit - 1
        )
        return unit != self._collection_unit and unit < last_unit

    def fail_all_tests(self, message: str) -> None:
        """Report every test as failed with `message`."""
        self._violation = message

    def build_report(self, mode: ExecutionMode) -> TestReport:
        load = self._unit_outcomes.get(LOAD, _NOT_RUN)
        is_loaded = load.status == "passed"
        outcomes_by_unit, set_up_failure = self._get_step_outcomes()
        if self._suite.framework:
            function_outcomes = self._get_function_outcomes(set_up_failure if is_loaded else None)
            outcomes_by_unit.update(enumerate(function_outcomes, self._collection_unit + 1))
        if not is_loaded:
            failure = load if load.status in ("error", "timeout") else load._replace(status="error")
            outcomes_by_unit = {
                unit: failure._replace(name=outcome.name)
                for unit, outcome in (outcomes_by_unit or {self._collection_unit: _build_not_run("the tests")}).items()
                if outcome.status != _SKIPPED
            }
        statuses = list(map(_get_status, outcomes_by_unit.values()))
        if _SKIPPED in statuses:
            outcomes_by_unit = {unit: item for unit, item in outcomes_by_unit.items() if item.status != _SKIPPED}
        if self._violation:
            outcomes_by_unit = {
                unit: Outcome(outcome.name, "failed", self._violation) for unit, outcome in outcomes_by_unit.items()
            }
        if not (outcomes := tuple(outcomes_by_unit.values())):
            raise InvalidTestsError("the tests hold no test that is not skipped")
        passed_count = 0 if self._violation else statuses.count("passed")
        costs = self._max_executed_lines, self._max_test_seconds
        units = tuple(outcomes_by_unit)
        return TestReport(outcomes, passed_count, self.output, is_loaded, load.lines, *costs, units, mode=mode)

    def _get_step_outcomes(self) -> tuple[dict[int, Outcome], Outcome | None]:
        """Return the outcomes of the test steps by unit, and the set-up failure, if any, that fails every function."""
        tests: dict[int, Outcome] = {}
        set_up_failures = []
        set_up_lines, get_outcome = _NO_LINES, self._unit_outcomes.get
        for unit, (name, is_test, dependent_steps, example) in enumerate(self._suite.steps, FIRST_STEP):
            outcome = get_outcome(unit) or _build_not_run(name)
            if example:
                outcome = check_example(example, outcome)
            if is_test:
                if set_up_lines or not outcome.name:
                    outcome = outcome._replace(name=name, lines=outcome.lines | set_up_lines)
                tests[unit], set_up_lines = outcome, _NO_LINES
            else:
                set_up_lines = set_up_lines | outcome.lines if outcome.lines else set_up_lines
                if outcome.status not in ("passed", _SKIPPED):
                    set_up_failures.append((dependent_steps, outcome))
        function_failure = None
        for dependent_steps, failure in reversed(set_up_failures):  # the earliest failure is the cause
            if not dependent_steps:
                function_failure = failure
            for unit in (FIRST_STEP + index for index in dependent_steps):
                tests[unit] = failure._replace(name=tests[unit].name, lines=tests[unit].lines | failure.lines)
        return tests, function_failure

    def _get_function_outcomes(self, failure: Outcome | None) -> list[Outcome]:
        declared_names = list(self._suite.function_names)
        collection = self._unit_outcomes.get(self._collection_unit, _NOT_RUN if declared_names else _PASSED)
        if collection.status not in ("passed", _SKIPPED):
            failure = failure or collection
        if failure:
            collected = [name for name, is_optional in self._collected_tests if not is_optional]
            return [
                failure._replace(name=name) for name in max(collected, declared_names, key=len) or ["test functions"]
            ]
        return [
            Outcome(name, *self._unit_outcomes.get(unit, _NOT_RUN_OPTIONAL if is_optional else _NOT_RUN)[1:])
            for unit, (name, is_optional) in enumerate(self._collected_tests, self._collection_unit + 1)
        ]
