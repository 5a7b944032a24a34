"""Every name that the documentation of a release has shown still exists."""

import inspect
import pkgutil
import tomllib
from operator import attrgetter
from pathlib import Path

import gymnasium
import pytest

from bugforge_env import fix, load_dataset, run_tests, score_patch
from bugforge_env.agents import HeuristicAgent, make_env, run_episode
from bugforge_env.fix_actions import propose
from bugforge_env.userfiles import load_subject

DOCUMENTED_API = tomllib.loads(Path(__file__).with_name("documented_api.toml").read_text())
DEMO_DIRECTORY = Path(__file__).parents[2] / "examples/demo"


@pytest.mark.parametrize(
    "entry", [f"{module}:{name}" for module, names in DOCUMENTED_API["names"].items() for name in names]
)
def test_documented_name_exists_with_its_parameters(entry):
    name, _, parameters = entry.removesuffix(")").partition("(")
    value = pkgutil.resolve_name(name)
    assert not parameters or set(parameters.split(", ")) <= inspect.signature(value).parameters.keys()


@pytest.fixture(scope="module")
def documented_objects():
    dataset = load_dataset("builtin", split="test")
    task, agent = dataset[0], HeuristicAgent()
    report = run_tests(task.program, task.tests)
    proposal = propose("def is_adult(age):\n    return age > 18\n")[0]
    with (
        make_env(agent, [task], max_steps=1) as env,
        gymnasium.make("BugForge/Patch-v0", dataset=[task], allow_uncontained=True) as patch_env,
    ):
        return {
            "dataset": dataset,
            "edit": proposal.edit,
            "environment": env,
            "episode_result": run_episode(env, agent),
            "outcome": report.outcomes[0],
            "prompt": patch_env.reset()[0],
            "proposal": proposal,
            "repair": fix(task.reference, task.tests),
            "report": report,
            "scope": proposal.site.scope,
            "scores": score_patch(task, task.reference),
            "site": proposal.site,
            "subject": load_subject(DEMO_DIRECTORY / "bowling.py", DEMO_DIRECTORY / "test_bowling.py"),
            "variable": proposal.site.scope.lookup("age"),
        }


@pytest.mark.parametrize("object_name", DOCUMENTED_API["attributes"])
def test_documented_object_has_its_attributes(object_name, documented_objects):
    missing_attributes = []
    for attribute in DOCUMENTED_API["attributes"][object_name]:
        try:
            attrgetter(attribute)(documented_objects[object_name])
        except AttributeError:
            missing_attributes.append(attribute)
    assert missing_attributes == []
