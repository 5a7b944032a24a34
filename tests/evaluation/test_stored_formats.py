"""Stored keys and digests must not depend on Python names."""

import pytest
from pydantic import Field

from bugforge_env.agents import HeuristicAgent, ScriptedAgent, make_agent
from bugforge_env.agents.llm import HostedAgent, LocalAgent
from bugforge_env.evaluation.agent_digest import compute_agent_digest
from bugforge_env.stored_model import StoredModel


@pytest.mark.parametrize(
    ("create_agent", "released_digest"),
    [
        (lambda: make_agent("heuristic"), "b38ac26ac2f7"),
        (lambda: make_agent("random"), "5cd5fa9517a3"),
        (lambda: make_agent("oracle"), "528720f589f3"),
        (lambda: make_agent("nothing"), "05b1d53ccd2e"),
        (lambda: make_agent("cmd:cat"), "09e891d1efb0"),
        (lambda: ScriptedAgent(str), "2e2a3b9dd362"),
        # The digest does not include the model, so these skip the constructor that loads it.
        (lambda: object.__new__(HostedAgent), "c4a40fd5b222"),
        (lambda: object.__new__(LocalAgent), "671390805c13"),
    ],
)
def test_builtin_agent_keeps_its_digest_when_its_class_is_renamed(create_agent, released_digest):
    agent = create_agent()
    agent_type, original_name = type(agent), type(agent).__qualname__
    agent_type.__qualname__ = "RenamedAgent"
    try:
        assert compute_agent_digest(agent) == released_digest
    finally:
        agent_type.__qualname__ = original_name


def test_subclass_of_a_builtin_agent_has_its_own_digest():
    class CustomAgent(HeuristicAgent):
        pass

    assert compute_agent_digest(CustomAgent()) != compute_agent_digest(HeuristicAgent())


def test_renaming_a_stored_field_without_an_alias_raises():
    with pytest.raises(TypeError, match=r"\['sample_size'\], but STORED_KEYS is 'n'"):

        class Sample(StoredModel):
            STORED_KEYS = "n"
            sample_size: int


def test_renamed_field_with_an_alias_keeps_its_stored_key():
    class Sample(StoredModel):
        STORED_KEYS = "n"
        sample_size: int = Field(alias="n")

    assert Sample(sample_size=3).to_json() == '{"n": 3}\n'
    assert Sample.model_validate({"n": 3}).sample_size == 3
