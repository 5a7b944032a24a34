"""Episodes in which each action selects a fix action."""

from functools import lru_cache
from typing import Any, override

from bugforge_env.env.candidates import CandidateQueue, SlotOptions
from bugforge_env.env.episode import Episode, EpisodeSettings, run_starting_code
from bugforge_env.env.state import Attempt
from bugforge_env.errors import InputError, InvalidTaskError
from bugforge_env.fix_actions import CLASSIC, Edit, propose
from bugforge_env.harness import ProcessReuse, TestReport
from bugforge_env.task import Program, Task
from bugforge_env.validation.hidden_tests import edit_passes_hidden_tests
from bugforge_env.validation.patch_validator import PatchValidator
from bugforge_env.validation.variant import Candidate


class EditEpisode(Episode):
    def __init__(self, task: Task, settings: EpisodeSettings, reference_work: int | None) -> None:
        self.task, deadline = task, settings.compute_deadline()

        def calibrate_validator() -> TestReport:
            self.validator = _make_validator(task, settings, deadline)
            return self.validator.calibrate(reference_work)

        start = run_starting_code(task, calibrate_validator)
        super().__init__(start, settings.rewards, settings.max_steps, rollback=settings.rollback, deadline=deadline)

    def _run_candidate(self, candidate: Candidate) -> Attempt:
        program = candidate.make_program()
        report = self.validator.validate_edit(program, self.max_failures)
        self.test_runs += 1
        return self._commit_attempt(self.record_attempt(candidate, program, report, self.validator.complete_report))

    @override
    def _passes_hidden_tests(self, program: Program) -> bool:
        return edit_passes_hidden_tests(self.task, program, self.validator.harness, self.validator.limits)


class SlotEpisode(EditEpisode):
    """An action is an index into the candidate queue."""

    def __init__(self, task: Task, settings: EpisodeSettings, reference_work: int | None, options: SlotOptions) -> None:
        super().__init__(task, settings, reference_work)
        try:
            self.queue = CandidateQueue(self, self.validator, options)
        except InputError as error:
            raise InvalidTaskError(f"{task.id}: {error}") from error

    @property
    @override
    def is_terminated(self) -> bool:
        return super().is_terminated or not self.queue

    @override
    def step(self, action: Any) -> Attempt:
        row = self.queue.get_row(_to_index(action))
        if row is None:
            attempt = self.record_no_op()
        else:
            attempt = self._run_candidate(self.queue.get_candidate(row))
            self.queue.record(row, attempt)
        self.queue.expand()
        return attempt


class ClassicEpisode(EditEpisode):
    """Action n applies classic operator n at its first applicable site."""

    def list_candidates(self) -> list[Candidate | None]:
        edits = _list_first_edits(self.current.program.code)
        return [Candidate(self.current, edit) if edit else None for edit in edits]

    @property
    @override
    def is_terminated(self) -> bool:
        return super().is_terminated or not any(self.list_candidates())

    @override
    def step(self, action: Any) -> Attempt:
        index = _to_index(action)
        candidate = self.list_candidates()[index] if 0 <= index < len(CLASSIC) else None
        return self._run_candidate(candidate) if candidate else self.record_no_op()


def _to_index(action: Any) -> int:
    try:
        return int(action)
    except TypeError, ValueError:
        raise InputError(f"an action must be one integer, not {type(action).__name__}") from None


def _make_validator(task: Task, settings: EpisodeSettings, deadline: float) -> PatchValidator:
    if not task.program.project:
        return PatchValidator(
            task.program, task.tests, settings.harness, settings.limits, deadline, reuse=ProcessReuse.ANY_TASK
        )
    from bugforge_env.validation.project_validator import ProjectValidator  # few environments need it

    return ProjectValidator(task.program, settings.harness, settings.limits, deadline)


@lru_cache(maxsize=4096)
def _list_first_edits(code: str) -> tuple[Edit | None, ...]:
    first_edits: dict[str, Edit] = {}
    for proposal in propose(code, CLASSIC):
        first_edits.setdefault(proposal.edit.operator, proposal.edit)
    return tuple(map(first_edits.get, CLASSIC))
