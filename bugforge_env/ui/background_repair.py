"""A repair search in a background thread, so that the page can show its progress and cancel it."""

from threading import BoundedSemaphore, Event, Thread
from time import monotonic

from tenacity import Retrying, retry_if_not_result

from bugforge_env.agents import Agent
from bugforge_env.agents.insight import Choice, suspicion
from bugforge_env.env import Attempt
from bugforge_env.errors import BugForgeError
from bugforge_env.harness import TestReport
from bugforge_env.logs import get_logger
from bugforge_env.repair.diagnosis import UserEnvironment
from bugforge_env.repair.file_repair import Repair, fix
from bugforge_env.ui.attempts import AttemptRow
from bugforge_env.userfiles import PastedSource, reject_missing_names

HEARTBEAT_TIMEOUT_SECONDS = 5.0
_MAX_CONCURRENT_SEARCHES = 8
_MAX_TOP_CANDIDATES = 8

_log = get_logger(__name__)
_search_slots = BoundedSemaphore(_MAX_CONCURRENT_SEARCHES)


class BackgroundRepair:
    """Starts on construction. Stops on `stop()`, or if `poll` is not called for `HEARTBEAT_TIMEOUT_SECONDS`."""

    def __init__(
        self,
        pasted: PastedSource,
        agent: Agent,
        seconds: float,
        max_runs: int | None,
        llm: Agent | None = None,
        timeout: float | None = None,
    ) -> None:
        self.pasted, self.seconds, self.max_runs = pasted, seconds, max_runs
        self._timeout = timeout
        self.attempt_rows: list[AttemptRow] = []
        self.initial_report: TestReport | None = None
        self.top_candidates: list[Choice] = []
        self.suspiciousness: dict[int, float] = {}
        self.repair: Repair | None = None
        self.error: Exception | None = None
        self.finished = Event()
        """Set when `repair` or `error` is available, or when the search is cancelled while queued."""
        self.is_stopped = False
        self._start_time: float | None = None
        self._end_time: float | None = None
        self._heartbeat_time = monotonic()
        Thread(target=self._run_thread, args=[agent, llm], name="bugforge-search", daemon=True).start()

    @property
    def is_queued(self) -> bool:
        return self._start_time is None

    @property
    def elapsed_seconds(self) -> float:
        return 0.0 if self._start_time is None else (self._end_time or monotonic()) - self._start_time

    @property
    def progress(self) -> float:
        """The used fraction of the time budget or of the test run budget, whichever is greater."""
        run_fraction = len(self.attempt_rows) / self.max_runs if self.max_runs else 0
        return min(1.0, max(self.elapsed_seconds / self.seconds, run_fraction))

    def stop(self) -> None:
        self.is_stopped = True

    def poll(self, timeout: float) -> bool:
        """Record a heartbeat, wait up to `timeout` seconds, and return whether the search has finished."""
        self._heartbeat_time = monotonic()
        return self.finished.wait(timeout)

    def _should_stop(self) -> bool:
        if monotonic() - self._heartbeat_time > HEARTBEAT_TIMEOUT_SECONDS:
            self.stop()
        return self.is_stopped

    def _run_thread(self, agent: Agent, llm: Agent | None) -> None:
        try:
            if self._acquire_slot():
                try:
                    self._run_search(agent, llm)
                finally:
                    _search_slots.release()
        except BugForgeError as error:
            self.error = error.with_traceback(None)  # its frames would keep the environment alive
        except Exception:
            _log.exception("a search failed")
            self.error = BugForgeError("Internal error in BugForge. See the server's log for details.")
        finally:
            self.finished.set()

    def _acquire_slot(self) -> bool:
        """Wait for a free slot. Return False if the search is stopped first."""
        retrying = Retrying(
            retry=retry_if_not_result(bool), stop=lambda _: self._should_stop(), retry_error_callback=lambda _: False
        )
        return retrying(_search_slots.acquire, timeout=0.1)

    def _run_search(self, agent: Agent, llm: Agent | None) -> None:
        program, tests = self.pasted.program, self.pasted.tests
        self._start_time = monotonic()
        repair = fix(
            program,
            tests,
            agent,
            self.seconds,
            self.max_runs,
            timeout=self._timeout,
            llm=llm,
            environment=UserEnvironment(),  # do not reveal the server's files and environment variables
            on_start=self._record_start,
            on_step=self._record_attempt,
            should_stop=self._should_stop,
        )
        self._end_time = monotonic()
        if repair.status != "already-passing":
            self.suspiciousness = suspicion(program, tests, repair.before)
        self.repair = repair

    def _record_start(self, report: TestReport, choices: list[Choice]) -> None:
        reject_missing_names(self.pasted.program.code, report)
        self.initial_report, self.top_candidates = report, choices[:_MAX_TOP_CANDIDATES]

    def _record_attempt(self, attempt: Attempt) -> None:
        self.attempt_rows.append(AttemptRow.from_attempt(len(self.attempt_rows) + 1, attempt))
