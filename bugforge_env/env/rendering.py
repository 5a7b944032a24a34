"""Renders an episode as text."""

from bugforge_env.display import escape_control_characters
from bugforge_env.env.episode import Episode
from bugforge_env.env.state import Attempt
from bugforge_env.env.task_kinds import AppEpisode
from bugforge_env.source import split_lines


def render_episode(episode: Episode, last_attempt: Attempt | None) -> str:
    program, report, _ = episode.current
    rows = [f"step {episode.step_count}: {report.passed} of {report.total} tests pass"]
    if isinstance(episode, AppEpisode):
        rows += [*(part for turn in episode.workspace.turns[-1:] for part in turn), episode.workspace.diff]
    elif last_attempt:
        decision = "kept" if last_attempt.kept else "rolled back"
        change = f"{last_attempt.edit.describe()}, {decision}" if last_attempt.edit else "no change"
        rows.append(f"{change} (reward {last_attempt.reward:+g})")
    rows += ["", *(f"{number:4} {line.rstrip()}" for number, line in enumerate(split_lines(program.code), 1)), ""]
    rows += [f"{outcome.status:7} {outcome.name}  {outcome.message}".rstrip() for outcome in report.outcomes]
    return escape_control_characters("\n".join(rows) + "\n")
