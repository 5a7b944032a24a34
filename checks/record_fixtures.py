"""Store the files that a release writes in tests/compatibility/fixtures/VERSION/.

    python checks/record_fixtures.py COMMIT [--python PYTHON]

The code at COMMIT is taken from git history, and runs in PYTHON (by default this interpreter), which must have its
dependencies. Its output is stored unchanged, except that `DIRECTORY_PLACEHOLDER` replaces the working directory's path,
and that plots, lock files and TensorBoard logs are omitted.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory

from git_history import REPOSITORY_ROOT, extract_commit

DIRECTORY_PLACEHOLDER = "$FIXTURE_DIRECTORY"
OMITTED_PATTERNS = ("*.png", ".lock", "*.lock", "tensorboard", "__pycache__", ".pytest_cache")

# The names of the programs put one in the train split and one in the validation split.
INPUT_FILES = {
    "programs.toml": """\
[[program]]
name = "total"
description = "The price of `count` items at 3 each, plus `fee`."
code = "def total(count, fee):\\n    return count * 3 + fee\\n"
tests = "assert total(2, 1) == 7\\nassert total(5, 4) == 19\\n"
hidden_tests = "assert total(7, 2) == 23\\n"

[[program]]
name = "area"
description = "The area of a rectangle, or 0 if `width` is negative."
code = "def area(width, height):\\n    if width < 0:\\n        return 0\\n    return width * height\\n"
tests = "assert area(9, 4) == 36\\nassert area(-2, 6) == 0\\n"
hidden_tests = "assert area(8, 7) == 56\\n"
""",
}
PROJECT_FILES = {
    "project/prices.py": "def add_fee(price, fee):\n    return price + fee\n",
    "project/test_prices.py": "from prices import add_fee\n\n\n"
    "def test_small_fee():\n    assert add_fee(20, 5) == 25\n\n\n"
    "def test_large_fee():\n    assert add_fee(7, 30) == 37\n",
}

# A listener that raises KeyboardInterrupt leaves the directory as Ctrl-C does, halfway through training.
INTERRUPTED_TRAINING_SCRIPT = """
from contextlib import suppress
from pathlib import Path
from bugforge_env.agents.dqn.training import Listener, TrainConfig, train

class InterruptingListener(Listener):
    def validated(self, *arguments):
        raise KeyboardInterrupt

config = TrainConfig.create(
    programs=["programs.toml"], steps=32, envs=2, workers=1, slots=16, episode_steps=4, hidden=2, embedding=1, batch=4,
    steps_per_update=4, replay=64, warm_up=4, validations=2, validation_tasks=2,
)
with suppress(KeyboardInterrupt):
    train(config, Path("training"), InterruptingListener())
"""
COMMANDS = [
    "generate --programs programs.toml --target 2 --max-bugs 1 --out bugs.jsonl",
    "generate --programs programs.toml --format pdb --target 1 --out pdb.json",
    "eval --dataset bugs.jsonl --policy training/best --agent random --agent heuristic --max-runs 6 --out runs/slots",
    "eval --dataset bugs.jsonl --limit 1 --view patch --turns 2 --agent nothing --agent oracle "
    """--agent "cmd:sed -i '$a# checked' {file}" --out runs/patch""",
    "eval --dataset builtin-tdd --option path=programs.toml --limit 1 --agent oracle --out runs/implement",
    "eval --dataset write-test --option path=bugs.jsonl --limit 1 --agent oracle --out runs/write-test",
    "eval --dataset pdb --option path=pdb.json --option tests=pdb.tests.jsonl --view patch --agent nothing "
    "--agent oracle --max-runs 1 --rounds 2 --out runs/pdb",
]
COMMANDS_SINCE_0_2 = [
    "generate project --target 1 --lines 1 --out project-bugs.jsonl",
    "eval --dataset project-bugs.jsonl --agent heuristic --max-runs 2 --out runs/project",
    "eval --dataset find-input --option path=bugs.jsonl --limit 1 --agent oracle --out runs/find-input",
]


def run_release(python: str, site_directory: Path, working_directory: Path, *, supports_projects: bool) -> None:
    """Write the input files to `working_directory`, and run the release installed in `site_directory` on them."""
    for name, text in (INPUT_FILES | (PROJECT_FILES if supports_projects else {})).items():
        (working_directory / name).parent.mkdir(parents=True, exist_ok=True)
        (working_directory / name).write_text(text)
    commands = COMMANDS + (COMMANDS_SINCE_0_2 if supports_projects else [])
    argument_lists = [
        ["-c", INTERRUPTED_TRAINING_SCRIPT],
        *(["-m", "bugforge_env", *shlex.split(line)] for line in commands),
    ]
    environment = os.environ | {"PYTHONPATH": str(site_directory)}
    for arguments in argument_lists:
        subprocess.run([python, *arguments], cwd=working_directory, env=environment, check=True)


def store_fixtures(working_directory: Path, output_directory: Path) -> None:
    shutil.copytree(working_directory, output_directory, ignore=shutil.ignore_patterns(*OMITTED_PATTERNS))
    for path in output_directory.rglob("*.json*"):
        path.write_text(path.read_text().replace(str(working_directory), DIRECTORY_PLACEHOLDER))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("commit")
    parser.add_argument("--python", default=sys.executable)
    arguments = parser.parse_args()
    with TemporaryDirectory() as directory:
        source_directory, site_directory, working_directory = (
            Path(directory, name) for name in ("source", "site", "work")
        )
        extract_commit(arguments.commit, source_directory)
        version = tomllib.loads((source_directory / "pyproject.toml").read_text())["project"]["version"]
        # An installation, unlike the source tree, has the metadata from which runs record BugForge's version.
        install_options = ["--quiet", "--no-deps", "--target", site_directory]
        subprocess.run([sys.executable, "-m", "pip", "install", *install_options, source_directory], check=True)
        run_release(arguments.python, site_directory, working_directory, supports_projects=version != "0.1.0")
        store_fixtures(working_directory, REPOSITORY_ROOT / "tests/compatibility/fixtures" / version)


if __name__ == "__main__":
    main()
