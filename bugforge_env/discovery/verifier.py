"""Verification of a patch with a task's two hidden browser tests."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from bugforge_env.discovery import prompts
from bugforge_env.discovery.actions import PAGE_VERBS, parse_action
from bugforge_env.discovery.diffs import patch_tree
from bugforge_env.discovery.runtime import AppRuntime
from bugforge_env.discovery.task import AppTask, BrowserTest
from bugforge_env.discovery.trees import FileTree
from bugforge_env.errors import AgentError, HarnessError, InputError
from bugforge_env.patches import PatchError
from bugforge_env.sandbox.apps import AppStartError

VerifierModel = Callable[[str], str]
"""Maps a prompt to a reply."""
VerdictStatus = Literal["pass", "fail", "uncertain"]
SCRIPT_TIMEOUT_SECONDS = 120.0
MAX_PROSE_STEPS = 40
_STATUSES: dict[str, VerdictStatus] = {"pass": "pass", "fail": "fail", "uncertain": "uncertain"}


class BrowserVerdict(NamedTuple):
    status: VerdictStatus
    reason: str = ""


class VerificationResult(NamedTuple):
    target: BrowserVerdict
    preservation: BrowserVerdict

    @property
    def solved(self) -> bool:
        return self.statuses == ("pass", "pass")

    @property
    def is_decided(self) -> bool:
        """False if an uncertain verdict could still change whether the task is solved."""
        return self.solved or "fail" in self.statuses

    @property
    def statuses(self) -> tuple[VerdictStatus, VerdictStatus]:
        return self.target.status, self.preservation.status


class Verifier:
    """Runs hidden tests in `runtime`. `model` executes prose tests, and is required only for those."""

    def __init__(self, runtime: AppRuntime, model: VerifierModel | None = None) -> None:
        self._runtime, self._model = runtime, model
        self.evidence: dict[str, bytes] = {}
        """The logs and screenshots of the last verification, by file name."""

    def check_model_available(self, task: AppTask) -> None:
        """Raise InputError if `task` has a prose test and there is no model to execute it."""
        if not self._model and any(test.is_prose for test in task.browser_tests):
            raise InputError(f"{task.id} has a prose test: specify a language model as the verifier")

    def verify(self, task: AppTask, diff: str = "") -> VerificationResult:
        """Run each test of `task` on a new copy of the app with `diff` applied. An empty `diff` gives the baseline."""
        self.check_model_available(task)
        self.evidence = {}
        try:
            files = patch_tree(task.files, diff)
        except PatchError as error:
            return VerificationResult(*[BrowserVerdict("fail", f"the patch does not apply: {error}")] * 2)
        return VerificationResult(*(self._run_test(task, files, test) for test in task.browser_tests))

    def _run_test(self, task: AppTask, files: FileTree, test: BrowserTest) -> BrowserVerdict:
        runtime = self._runtime
        try:
            runtime.start_app(task, files)
            if test.is_prose:
                verdict = self._run_prose_test(test)
            else:
                verdict = BrowserVerdict(
                    *runtime.browser.call_method("run_script", test.name, test.text, timeout=SCRIPT_TIMEOUT_SECONDS)
                )
            # Read `exit_reason` even after a pass: it raises if the supervisor died, which also kills the app.
            if (exit_reason := runtime.server.exit_reason) and verdict.status != "pass":
                verdict = BrowserVerdict("fail", f"the app {exit_reason}; {verdict.reason}")
        except AppStartError as error:
            verdict = BrowserVerdict("fail", str(error))
        except (HarnessError, AgentError, OSError) as error:
            verdict = BrowserVerdict("uncertain", str(error))
        self.evidence |= runtime.collect_evidence(test.name)
        return verdict

    def _run_prose_test(self, test: BrowserTest) -> BrowserVerdict:
        assert self._model
        turns: list[tuple[str, str]] = []
        has_opened_page, test_prompt = False, prompts.PROSE_TEST_PROMPT.format(test=test.text.strip())
        for _ in range(MAX_PROSE_STEPS):
            line = reply = self._model(
                "\n\n".join([test_prompt, *prompts.format_history(turns), prompts.VERIFIER_INSTRUCTIONS])
            )
            try:
                action = parse_action(reply, (*PAGE_VERBS, "verdict"))
                line = action.line
                if action.verb == "verdict":
                    verdict = _parse_verdict(action.arguments, has_opened_page=has_opened_page)
                    break
                has_opened_page |= action.verb == "open"
                turns.append((line, self._runtime.perform_page_action(action)))
            except InputError as error:
                turns.append((line, prompts.ACTION_FAILED.format(cause=error)))
        else:
            verdict = BrowserVerdict("uncertain", f"the model gave no verdict in {MAX_PROSE_STEPS} actions")
        self.evidence[f"{test.name}.txt"] = prompts.encode_transcript(turns)
        return verdict


def _parse_verdict(arguments: list[str], *, has_opened_page: bool) -> BrowserVerdict:
    if not arguments or not (status := _STATUSES.get(arguments[0].lower())):
        raise InputError("a verdict is pass, fail or uncertain")
    if status != "uncertain" and not has_opened_page:
        raise InputError("open the app and carry out the test first")
    return BrowserVerdict(status, prompts.truncate_text(" ".join(arguments[1:]), prompts.MAX_REASON_CHARS))


def find_invalidity_reason(baseline: VerificationResult | None, reference: VerificationResult | None) -> str | None:
    """Return why a task is invalid, given the results of its `baseline` and `reference` controls, or None."""
    controls = [("the unchanged app", baseline, ("fail", "pass")), ("the reference", reference, ("pass", "pass"))]
    for control_name, result, expected_statuses in controls:
        for name, verdict, expected in zip(VerificationResult._fields, result or (), expected_statuses, strict=False):
            if verdict.status not in (expected, "uncertain"):
                if expected == "pass":
                    return f"{control_name} fails the {name} test ({verdict.reason})"
                return f"{control_name} passes the {name} test"
    return None
