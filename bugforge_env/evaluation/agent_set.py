"""The agents of a run: their names and their environment options."""

import os
from collections.abc import Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import Any

from bugforge_env.agents import AGENTS, Agent, make_agent
from bugforge_env.agents.dqn.policy import BEST_POLICY_DIRECTORY, LAST_POLICY_DIRECTORY
from bugforge_env.agents.registry import has_agent_prefix
from bugforge_env.env.encoder import ENCODER_ALIASES
from bugforge_env.env.views import ClassicView, PatchView, SlotView, View, get_view_type
from bugforge_env.env.views.patch import DEFAULT_TURNS
from bugforge_env.errors import InputError
from bugforge_env.evaluation.agent_digest import compute_agent_digest, get_stored_type_name
from bugforge_env.evaluation.config import AgentMetadata, EvaluationManifest
from bugforge_env.run_directory import check_unchanged

type AgentSource = str | os.PathLike[str] | Agent
type AgentSources = AgentSource | Sequence[AgentSource] | Mapping[str, AgentSource]
type AgentSet = dict[str, Agent]
"""Agents keyed by name. The `env_options` of each are the ones that it uses in this run."""

_DEFAULT_ENCODER = "codebert"


def create_agent_set(
    agent_sources: AgentSources,
    *,
    view_type: type[View] | None,
    encoder: str | None,
    device: str | None,
    agent_options: Mapping[str, Any],
    patch_options: Mapping[str, Any],
) -> tuple[AgentSet, dict[str, AgentMetadata]]:
    """Create the agents of a new run, and their metadata for the manifest. The options are those of `evaluate`.

    Raises:
        InputError: An option conflicts with an agent's own `env_options`, or applies to none of the agents.
    """
    sources = _assign_names(agent_sources)
    agents = {name: _create_agent(source, agent_options) for name, source in sources.items()}
    # A baseline in the classic view reuses a policy's encoder, so that only one encoder is loaded.
    agent_encoders = filter(None, (agent.env_options.get("encoder") for agent in agents.values()))
    classic_encoder = encoder or next(agent_encoders, _DEFAULT_ENCODER)
    agent_set, metadata = {}, {}
    for name, agent in agents.items():
        _check_option(name, agent, "view", view_type.name if view_type else None)
        _check_option(name, agent, "encoder", encoder)
        env_options = _resolve_env_options(name, agent, view_type, classic_encoder, patch_options)
        if device and env_options.get("encoder"):
            _check_option(name, agent, "device", device)
            env_options["device"] = device
        agent_set[name] = _copy_with_options(agent, env_options)
        metadata[name] = AgentMetadata(
            source=_resolve_source(sources[name]), digest=compute_agent_digest(agent), env_options=env_options
        )
    if encoder and not any(agent.env_options.get("encoder") for agent in agent_set.values()):
        raise InputError(f"no agent uses the encoder {encoder}: it applies to the classic view")
    if patch_options and not any(agent.view_type is PatchView for agent in agent_set.values()):
        raise InputError(f"the option {next(iter(patch_options))} applies to the patch view, which no agent uses")
    return agent_set, metadata


def restore_agent_set(
    manifest: EvaluationManifest, agent_sources: AgentSources | None, agent_options: Mapping[str, Any]
) -> AgentSet:
    """Recreate the agents that `manifest` records. `agent_sources` supplies those that were passed as objects.

    Raises:
        InputError: An agent is missing from `agent_sources`, or its digest has changed.
    """
    sources, agent_set = {} if agent_sources is None else _assign_names(agent_sources), {}
    for name, metadata in manifest.agents.items():
        if (source := sources.get(name, metadata.source)) is None:
            raise InputError(f"the agent {name} was given as an object: pass it again in `agents`")
        agent = _create_agent(source, agent_options)
        check_unchanged(f"the agent {name}", metadata.digest, compute_agent_digest(agent))
        # Prefer the agent's own values: they equal the stored ones, but JSON has not turned their tuples into lists.
        env_options = {key: agent.env_options.get(key, value) for key, value in metadata.env_options.items()}
        agent_set[name] = _copy_with_options(agent, env_options)
    return agent_set


def accepts_agent_options(agent_sources: AgentSources) -> bool:
    """Return whether any of `agent_sources` is a language model or a command, which take `LLMOptions`."""
    return any(map(has_agent_prefix, _assign_names(agent_sources).values()))


def _create_agent(source: AgentSource, agent_options: Mapping[str, Any]) -> Agent:
    return make_agent(source, **agent_options) if has_agent_prefix(source) else make_agent(source)


def _resolve_env_options(
    name: str,
    agent: Agent,
    requested_view: type[View] | None,
    classic_encoder: str,
    patch_options: Mapping[str, Any],
) -> dict[str, Any]:
    """Return the `env_options` of `agent`, completed with the defaults of its view."""
    if requested_view is PatchView and agent.views is not None and PatchView.name not in agent.views:
        raise InputError(f"the agent {name} selects edits, but the patch view requires an agent that writes text")
    env_options = {"view": (requested_view or SlotView).name, **agent.env_options}
    view_type = get_view_type(env_options["view"])
    if view_type is not SlotView:
        env_options.pop("slots", None)  # only the slot view limits the number of candidates
    if view_type is ClassicView:
        env_options.setdefault("encoder", classic_encoder)
    if view_type is PatchView:
        for option, requested_value in patch_options.items():
            _check_option(name, agent, option, requested_value)
        env_options = {"max_steps": DEFAULT_TURNS, **env_options, **patch_options}
    return env_options


def _assign_names(agent_sources: AgentSources) -> dict[str, AgentSource]:
    """Key each source by its short name, or by its full path if two sources have the same short name."""
    if isinstance(agent_sources, str | os.PathLike | Agent):
        agent_sources = [agent_sources]
    if not agent_sources:
        raise InputError("name at least one agent")
    if isinstance(agent_sources, Mapping):
        return dict(agent_sources)
    short_names = [_get_short_name(source) for source in agent_sources]
    sources_by_name: dict[str, AgentSource] = {}
    for name, source in zip(short_names, agent_sources, strict=True):
        if short_names.count(name) > 1 and not isinstance(source, Agent):
            name = os.fspath(source)
        if name in sources_by_name:
            raise InputError(f"the agent {name} is given twice")
        sources_by_name[name] = source
    return sources_by_name


def _get_short_name(source: AgentSource) -> str:
    if isinstance(source, Agent):
        return get_stored_type_name(source)
    if _is_agent_name(source):
        return os.fspath(source)
    path = Path(source).resolve()
    is_checkpoint = path.name in (BEST_POLICY_DIRECTORY, LAST_POLICY_DIRECTORY)
    return f"{path.parent.name}/{path.name}" if is_checkpoint else path.name


def _is_agent_name(source: AgentSource) -> bool:
    """Return whether `source` is a name, not the path of a policy."""
    return isinstance(source, str) and (source in AGENTS or has_agent_prefix(source) or not Path(source).exists())


def _resolve_source(source: AgentSource) -> str | None:
    if isinstance(source, Agent):
        return None
    return os.fspath(source) if _is_agent_name(source) else str(Path(source).resolve())


def _check_option(name: str, agent: Agent, option: str, requested_value: str | None) -> None:
    """Raise InputError if the `env_options` of `agent` set `option` to something other than `requested_value`."""
    if requested_value is None:
        return
    required_value = agent.env_options.get(option, requested_value)
    if ENCODER_ALIASES.get(required_value, required_value) != ENCODER_ALIASES.get(requested_value, requested_value):
        requirement = f"the {option} {required_value}" if required_value else f"no {option}"
        raise InputError(f"the agent {name} uses {requirement}, but the {option} {requested_value} was requested")


def _copy_with_options(agent: Agent, env_options: dict[str, Any]) -> Agent:
    agent = copy(agent)
    agent.env_options = env_options
    return agent
