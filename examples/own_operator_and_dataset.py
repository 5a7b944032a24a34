"""Register a custom operator and a custom dataset from outside the package."""

from collections.abc import Iterator

import libcst as cst

from bugforge_env import Program, Task
from bugforge_env.agents import HeuristicAgent, make_env, run_episode
from bugforge_env.dataset import DatasetSource, register_dataset
from bugforge_env.fix_actions import Replacement, Site, operator


@operator(cst.Call, prior=0.6)
def convert_degrees(site: Site) -> Iterator[Replacement]:
    """Convert the argument of a trigonometric function from degrees to radians."""
    if site["func"].text in ("math.sin", "math.cos", "math.tan") and site.all("args"):
        angle = site["args"]["value"]
        yield Replacement(f"math.radians({angle.text})", at=angle)


def load_geometry() -> Iterator[Task]:
    code = "import math\n\ndef height(ladder, degrees):\n    return ladder * math.sin(degrees)\n"
    yield Task("ladder", Program(code), "assert abs(height(4, 30) - 2) < 1e-9\nassert abs(height(3, 90) - 3) < 1e-9")


register_dataset(DatasetSource("geometry", load_geometry, "Bugs with angles", licence="MIT"))

agent = HeuristicAgent()
with make_env(agent, "geometry") as env:
    result = run_episode(env, agent)
print(f"solved: {result.solved}, in {result.test_runs} test runs")
for edit in result.final.edits:
    print(edit.describe())
