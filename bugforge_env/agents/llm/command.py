"""An agent that runs a command-line coding tool in a sandbox."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

from bugforge_env.agents.llm.app_control import serve_control_endpoint
from bugforge_env.agents.llm.base import TextAgent
from bugforge_env.agents.llm.options import DEFAULT_OPTIONS, LLMOptions
from bugforge_env.agents.llm.redaction import redact_secrets, sanitize_message
from bugforge_env.agents.llm.retries import TransientError, call_with_retries
from bugforge_env.discovery.actions import format_submission
from bugforge_env.discovery.diffs import diff_trees, patch_tree
from bugforge_env.discovery.prompts import COMMAND_AGENT_INSTRUCTIONS
from bugforge_env.discovery.trees import FileTree, merge_source_changes, read_tree
from bugforge_env.discovery.workspace import AppWorkspace
from bugforge_env.env import prompts
from bugforge_env.env.prompts import Observation
from bugforge_env.errors import AgentError, InputError
from bugforge_env.patches import CUT_OFF, MAX_REPLY_CHARS, format_code_block
from bugforge_env.sandbox.apps import write_files
from bugforge_env.sandbox.cleanup import discard_path
from bugforge_env.sandbox.commands import HOME_DIRECTORY, WORK_DIRECTORY, AgentPermissions, CommandResult, run_command

_INSTRUCTIONS_FILE = "INSTRUCTIONS.md"
_TESTS_FILE = "visible_tests.py"
_PLACEHOLDER = re.compile(r"\{(prompt|instructions|file|temperature|seed)\}")
_MAX_ARGUMENT_BYTES = 100_000  # Linux limits one argument to 128 kB


class CommandAgent(TextAgent):
    """Runs `command` in a new directory on each turn. The reply is the edited file, or else the standard output."""

    workspace: AppWorkspace | None = None
    """Set by `run_episode` if the task is a web app."""

    def __init__(self, command: str, options: LLMOptions = DEFAULT_OPTIONS) -> None:
        try:
            argv = shlex.split(command)
        except ValueError as error:
            raise InputError(f"the command cannot be split into arguments: {error}") from None
        if not argv or not (executable := shutil.which(Path(argv[0]).expanduser())):
            raise InputError(f"the command {argv[0]} was not found" if argv else "the command is empty")
        if unset_names := [name for name in options.pass_env if name not in os.environ]:
            raise InputError(f"the environment variable {unset_names[0]} is in pass_env, but is not set")
        self.options = options
        self._executable, self._arguments = Path(executable).absolute(), argv[1:]
        # The command starts in another directory, so arguments that name a script or settings file need absolute paths.
        self._file_arguments = {path: _make_absolute(path) for path in filter(os.path.isfile, self._arguments)}
        self._writable_paths = _resolve_existing_paths(options.config_paths)
        self._readable_paths = _resolve_existing_paths(options.read_paths)

    def reply(self, prompt: Observation, seed: int) -> str:
        run_turn = partial(self._run_on_app, self.workspace) if self.workspace else self._run_on_program
        reply = call_with_retries(partial(run_turn, prompt, seed), self.options.retries, self._executable.name)
        return redact_secrets(reply)

    def _run_on_program(self, prompt: Observation, seed: int) -> str:
        program, instructions = prompt.program, prompts.make_file_editing_prompt(prompt, _TESTS_FILE)
        files = {
            **dict(program.files),
            _INSTRUCTIONS_FILE: _encode_text(instructions),
            program.path: _encode_text(program.code),
        }
        if prompt.tests is not None:
            files.setdefault(_TESTS_FILE, _encode_text(prompt.tests))
        with _create_directory(files) as directory:
            result = self._execute_command(
                directory,
                instructions,
                seed=seed,
                source_path=program.path,
                instructions_path=_INSTRUCTIONS_FILE,
                timeout=self.options.time_limit,
            )
            edited_code = _read_file_inside(directory / WORK_DIRECTORY, program.path)
        return _extract_reply(result, edited_code, program.code)

    def _run_on_app(self, workspace: AppWorkspace, prompt: Observation, seed: int) -> str:
        """Run the command once for the whole episode, and return a reply that submits its changes to the source."""
        initial_files, timeout = workspace.files, min(self.options.time_limit, workspace.remaining_seconds)
        instructions = f"{prompt.task_text}\n\n{COMMAND_AGENT_INSTRUCTIONS.format(url=workspace.url)}"
        with _create_directory(initial_files) as directory:
            write_files(directory / HOME_DIRECTORY, {_INSTRUCTIONS_FILE: _encode_text(instructions)})

            def read_files() -> FileTree:
                return merge_source_changes(initial_files, read_tree(directory / WORK_DIRECTORY))

            with serve_control_endpoint(workspace, read_files) as control_url:
                result = self._execute_command(
                    directory,
                    instructions,
                    seed=seed,
                    source_path=".",
                    instructions_path=str(directory / HOME_DIRECTORY / _INSTRUCTIONS_FILE),
                    timeout=timeout,
                    hidden_paths=workspace.private_paths,
                    env_vars={"BUGFORGE_APP_URL": workspace.url, "BUGFORGE_CONTROL_URL": control_url},
                )
            workspace.turns.append((self._executable.name, result.stdout + result.stderr))
            workspace.turns[:] = [
                (redact_secrets(action), redact_secrets(output)) for action, output in workspace.turns
            ]
            try:
                diff = redact_secrets(diff_trees(initial_files, read_files()))
                patch_tree(
                    initial_files, diff
                )  # the environment would reject an invalid diff and run the command again
            except InputError as error:
                raise AgentError(f"the command's working directory cannot be submitted: {error}") from None
        if result.exit_status and not diff:
            workspace.restart_app(initial_files)
            raise _build_exit_error(result)
        if len(reply := format_submission(diff)) > MAX_REPLY_CHARS:
            raise AgentError(f"the command's changes exceed the limit of {MAX_REPLY_CHARS:,} characters")
        return reply

    def _execute_command(
        self,
        directory: Path,
        instructions: str,
        *,
        seed: int,
        source_path: str,
        instructions_path: str,
        timeout: float,
        hidden_paths: Sequence[str] = (),
        env_vars: Mapping[str, str] | None = None,
    ) -> CommandResult:
        """Expand the placeholders in the arguments, and run the command with `instructions` as its standard input."""
        options, fits_in_argument = self.options, len(_encode_text(instructions)) < _MAX_ARGUMENT_BYTES
        placeholder_values = {
            "prompt": instructions
            if fits_in_argument
            else prompts.INSTRUCTIONS_FILE_TEMPLATE.format(path=instructions_path),
            "instructions": instructions_path,
            "file": source_path,
            "temperature": f"{options.temperature:g}",
            "seed": str(seed),
        }
        external_files = {
            argument: path
            for argument, path in self._file_arguments.items()
            if not _is_file_inside(directory / WORK_DIRECTORY, argument)
        }
        arguments = [
            external_files.get(argument) or _PLACEHOLDER.sub(lambda match: placeholder_values[match[1]], argument)
            for argument in self._arguments
        ]
        access = AgentPermissions(
            list(options.pass_env),
            self._writable_paths,
            [*self._readable_paths, *external_files.values()],
            [*map(_make_absolute, options.hidden_paths), *hidden_paths],
            options.allow_uncontained,
        )
        return run_command([str(self._executable), *arguments], directory, instructions, timeout, access, env_vars)


@contextmanager
def _create_directory(files: Mapping[str, bytes]) -> Iterator[Path]:
    """Yield a temporary directory with `files` in its working subdirectory."""
    directory = Path(mkdtemp(prefix="bugforge-agent-")).resolve()
    try:
        write_files(directory / WORK_DIRECTORY, files)
        yield directory
    finally:
        discard_path(directory)


def _is_file_inside(directory: Path, relative_path: str) -> bool:
    path = directory / relative_path
    return directory in path.resolve().parents and path.is_file()


def _build_exit_error(result: CommandResult) -> TransientError:
    last_lines = "\n".join((result.stderr.strip() or result.stdout.strip()).split("\n")[-3:])
    return TransientError(sanitize_message(f"exit status {result.exit_status}: {last_lines}"))


def _extract_reply(result: CommandResult, edited_code: str | None, original_code: str) -> str:
    has_timed_out = result.exit_status is None
    if edited_code is not None and edited_code != original_code:
        return format_code_block(edited_code) + (CUT_OFF if has_timed_out else "")
    if has_timed_out:
        return CUT_OFF
    if result.exit_status:
        raise _build_exit_error(result)
    return result.stdout if result.stdout.strip() else format_code_block(original_code)


def _read_file_inside(directory: Path, relative_path: str) -> str | None:
    """Return the file's text, or None if it is missing or a symbolic link, which could point outside the sandbox."""
    path = directory / relative_path
    try:
        if path.resolve() != path or not path.is_file():
            return None
        with path.open("rb") as file:
            return file.read(4 * MAX_REPLY_CHARS).decode(errors="replace")
    except OSError:
        return None


def _encode_text(text: str) -> bytes:
    return text.encode(errors="replace")


def _make_absolute(path: str) -> str:
    return os.path.abspath(Path(path).expanduser())  # noqa: PTH100 - normalizes ".." without resolving links


def _resolve_existing_paths(paths: Sequence[str]) -> list[str]:
    absolute_paths = list(map(_make_absolute, paths))
    if missing_paths := [path for path in absolute_paths if not Path(path).exists()]:
        raise InputError(f"{missing_paths[0]} is in config_paths or read_paths, but does not exist")
    return absolute_paths
