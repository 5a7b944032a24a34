"""An agent's workspace: the app's files, the running app and its page.

Action results and error messages are part of the agent's observation.
"""

from math import inf
from time import monotonic

from bugforge_env import source
from bugforge_env.discovery import prompts
from bugforge_env.discovery.actions import PAGE_VERBS, AppAction
from bugforge_env.discovery.diffs import diff_trees, patch_tree
from bugforge_env.discovery.runtime import AppRuntime
from bugforge_env.discovery.task import AppTask
from bugforge_env.discovery.trees import FileTree, normalize_path, read_text, write_text
from bugforge_env.errors import InputError
from bugforge_env.patches.code_blocks import find_code_blocks
from bugforge_env.patches.search_replace import SEARCH_MARKER_PATTERN, apply_search_replace
from bugforge_env.patches.unified_diffs import DIFF_START_PATTERN

APP_VERBS = ("restart", "log", *PAGE_VERBS)
VERBS = ("list", "read", "edit", "write", "delete", "patch", "submit", *APP_VERBS)
_MAX_READ_CHARS, _MAX_LOG_CHARS = 16_000, 4_000


class AppWorkspace:
    def __init__(self, task: AppTask, runtime: AppRuntime, seconds: float | None = None) -> None:
        """Start the app of `task` in `runtime`, with a time limit of `seconds`. Raise AppStartError on failure."""
        self._task, self._runtime = task, runtime
        self.files, self.private_paths = task.files, task.private_paths
        self.turns: list[tuple[str, str]] = []
        """The `(action, result)` pairs of the episode so far."""
        self.restart_app(self.files)
        self._deadline = monotonic() + (seconds or inf)

    @property
    def remaining_seconds(self) -> float:
        return self._deadline - monotonic()

    @property
    def url(self) -> str:
        return self._runtime.server.url

    @property
    def diff(self) -> str:
        """The agent's changes. Files that the app writes are excluded, since it runs from a copy."""
        return diff_trees(self._task.files, self.files)

    def restart_app(self, files: FileTree) -> str:
        self._runtime.start_app(self._task, files)
        return "The app has started. Open a page to use it."

    def perform_action(self, action: AppAction) -> str:
        """Perform `action` and return its result text. If it fails, raise InputError and leave `files` unchanged."""
        verb = action.verb
        if verb in PAGE_VERBS:
            return self._runtime.perform_page_action(action)
        if verb == "restart":
            return self.restart_app(self.files)
        if verb == "log":
            log = prompts.normalize_log(self._runtime.server.log.replace(self.url, ""))
            return log[-_MAX_LOG_CHARS:] or "Nothing yet."
        if verb == "list":
            return prompts.truncate_text("\n".join(sorted(self.files)), _MAX_READ_CHARS)
        if verb == "submit":
            if DIFF_START_PATTERN.search(action.body) or action.body.startswith("diff --git "):
                self._apply_patch(action.body)
            return "Submitted."
        if verb == "patch":
            self._apply_patch(action.body)
            return prompts.FILES_CHANGED
        if not action.arguments:
            raise InputError(f"write it as: {verb} PATH")
        return self._perform_file_action(verb, action.arguments[0], action)

    def _apply_patch(self, text: str) -> None:
        """Apply the diff in `text`, which may be bare or split over code blocks."""
        diff = text
        if not text.startswith(("diff ", "--- ")):
            diff = "".join(block.text for block in find_code_blocks(text)) or text
        if not diff.strip():
            raise InputError("a unified diff must follow the action")
        self.files = patch_tree(self.files, diff)

    def _perform_file_action(self, verb: str, path: str, action: AppAction) -> str:
        if verb == "read":
            return _extract_excerpt(read_text(self.files, path), action.arguments[1] if action.arguments[1:] else "1")
        if verb == "write":
            if not (blocks := find_code_blocks(action.body)) or not blocks[0].is_closed:
                raise InputError("the whole file must follow the action, in a code block")
            write_text(self.files, path, blocks[0].text)
            return prompts.FILES_CHANGED
        text = read_text(self.files, path)
        if verb == "delete":
            del self.files[normalize_path(path)]
        elif SEARCH_MARKER_PATTERN.search(action.body):
            write_text(self.files, path, apply_search_replace(text, action.body))
        else:
            raise InputError("blocks of <<<<<<< SEARCH, =======, >>>>>>> REPLACE must follow the action")
        return prompts.FILES_CHANGED


def _extract_excerpt(text: str, line_argument: str) -> str:
    """Return up to `_MAX_READ_CHARS` of `text`, starting at the 1-based line number in `line_argument`."""
    lines = source.split_lines(text)
    if not (line_argument.isdecimal() and len(line_argument) < 10 and 1 <= int(line_argument) <= max(1, len(lines))):
        raise InputError(f"the line must be a number from 1 to {max(1, len(lines))}")
    remainder = "".join(lines[int(line_argument) - 1 :])
    if len(remainder) <= _MAX_READ_CHARS:
        return remainder
    excerpt = remainder[:_MAX_READ_CHARS].rpartition("\n")[0] or remainder[:_MAX_READ_CHARS]
    next_line_number = int(line_argument) + excerpt.count("\n") + 1
    return f"{excerpt}\n... (the file goes on at line {next_line_number}, of {len(lines)})"
