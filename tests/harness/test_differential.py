"""Compares `run_tests` with Python and pytest, on generated test files and on handwritten scenarios.

BUGFORGE_DIFFERENTIAL_COUNT sets the number of generated files, and BUGFORGE_DIFFERENTIAL_SEED their seed. The number
of scenarios that are also run with their real runner is a quarter of that count.
"""

import os
import re
import subprocess
import sys
import textwrap
import tomllib
from itertools import batched, count
from pathlib import Path
from random import Random
from typing import NamedTuple

import pytest

from bugforge_env import run_tests
from bugforge_env.errors import InvalidTestsError

FILE_COUNT = int(os.environ.get("BUGFORGE_DIFFERENTIAL_COUNT", "12"))
SEED = os.environ.get("BUGFORGE_DIFFERENTIAL_SEED", "0")
GRAMMAR, SCENARIOS = (
    tomllib.loads((Path(__file__).parent / "differential" / name).read_text("utf-8"))
    for name in ("grammar.toml", "scenarios.toml")
)
# Prints the exit status of each "RUNNER:DIRECTORY". Forking saves the import of pytest and of its plugins.
DRIVER = """
import gc, os, resource, signal, sys, pytest, unittest.mock
pytest.main(["--disable-plugin-autoload", "-pno:cacheprovider", "-pno:terminal", os.devnull])
gc.freeze()
for argument in sys.argv[1:]:
    runner, _, directory = argument.partition(":")
    if not (pid := os.fork()):
        os.chdir(directory)
        os.dup2(os.open("log", os.O_WRONLY | os.O_CREAT), 1)
        os.dup2(1, 2)
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
        signal.alarm(60)
        if runner == "python":
            os.execv(sys.executable, [sys.executable, "tests.py"])
        os._exit(pytest.main(["tests.py", "--tb=no", "--assert=plain", "--disable-plugin-autoload", "-pno:cacheprovider"]))
    print(os.waitpid(pid, 0)[1], flush=True)
"""


class Case(NamedTuple):
    runner: str
    code: str
    tests: str
    is_one_file: bool
    """Whether the tests use the code's names without importing them."""


def run_with_real_runner(cases, root):
    """Return whether each case passes under its runner."""
    arguments = []
    for index, case in enumerate(cases):
        (directory := root / str(index)).mkdir()
        (directory / "solution.py").write_text(case.code, "utf-8")
        (directory / "tests.py").write_text(case.code * case.is_one_file + case.tests, "utf-8")
        arguments.append(f"{case.runner}:{directory}")
    command = [sys.executable, "-B", "-c", DRIVER, *arguments]
    statuses = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=True, cwd=root).stdout
    return [status == b"0" for status in statuses.split()]


def describe_disagreement(case, expected):
    """Return "" if the harness's verdict on `case` is `expected`."""
    try:
        report = run_tests(case.code, case.tests)
    except InvalidTestsError as error:
        return f"refused: {error}\n{case.tests}"
    failures = [(outcome.name, outcome.message) for outcome in report.outcomes if outcome.status != "passed"]
    if report.all_passed == expected:
        return ""
    return f"{case.runner} says {expected}, but the failures are {failures}\n{case.code}# tests\n{case.tests}"


def generate_cases(random):
    """Return one test file with a correct program, and with a program that is wrong for one of its checks."""
    style = random.choice(GRAMMAR["styles"])
    available_fragments = [fragment for group in style["groups"] for fragment in GRAMMAR["fragments"][group]]
    first = random.choice(GRAMMAR["fragments"][style["groups"][0]])
    fragments = [first, *random.sample(available_fragments, random.randrange(3))]
    random.shuffle(fragments)
    body = "\n".join(fragment.replace("$", str(index)) for index, fragment in enumerate(fragments))
    layout, imports = random.choice(style["layouts"]), random.choice(GRAMMAR["imports"])
    text = layout.replace("INDENTED_BODY", textwrap.indent(body, "    ")).replace("BODY", body)
    inputs = count(1)

    def expand_placeholder(match):
        number = next(inputs)
        template = random.choice(GRAMMAR["checks"]) if match[0] == "CHECK" else "double({0}), {1}"
        return template.format(number, 2 * number)

    text = re.sub(r"\b(?:CHECK|PAIR)\b", expand_placeholder, text)
    modules = [name for name in GRAMMAR["modules"] if re.search(rf"\b{name}\.", text)]
    tests = "".join(f"import {name}\n" for name in modules) + f"{imports}\n{text}"
    wrong_inputs = 0, random.randrange(1, next(inputs))
    codes = [GRAMMAR["code"].format(number, random.choice(GRAMMAR["bugs"])) for number in wrong_inputs]
    return [Case(style["runner"], code, tests, not imports) for code in codes]


def test_generated_files_get_the_verdict_of_their_runner(tmp_path):
    cases = [case for index in range(FILE_COUNT) for case in generate_cases(Random(f"{SEED} {index}"))]
    expected = run_with_real_runner(cases, tmp_path)
    assert 0.4 < sum(expected) / len(cases) < 0.7, "the grammar must generate both passing and failing cases"
    disagreements = list(filter(None, map(describe_disagreement, cases, expected, strict=True)))
    if disagreements:
        pytest.fail("\n\n".join(disagreements), pytrace=False)


def list_scenario_cases(scenario):
    """Return the scenario with its correct program, and with its bug."""
    scenario = SCENARIOS["default"] | scenario
    code, tests = scenario["code"], scenario["tests"]
    codes = code, code.replace(*scenario["bug"])
    return [Case(scenario["runner"], version, tests, "solution" not in tests) for version in codes]


@pytest.mark.parametrize("name", SCENARIOS["scenarios"])
def test_scenario_passes_only_without_its_bug(name):
    correct, buggy = list_scenario_cases(SCENARIOS["scenarios"][name])
    if disagreement := describe_disagreement(correct, True) or describe_disagreement(buggy, False):
        pytest.fail(disagreement, pytrace=False)


def test_runners_pass_scenarios_only_without_their_bugs(tmp_path):
    scenarios = SCENARIOS["scenarios"]
    names = Random(SEED).sample(sorted(scenarios), min(FILE_COUNT // 4, len(scenarios)))
    verdicts = run_with_real_runner([case for name in names for case in list_scenario_cases(scenarios[name])], tmp_path)
    assert dict(zip(names, batched(verdicts, 2, strict=True), strict=True)) == dict.fromkeys(names, (True, False))


@pytest.mark.parametrize(
    "fixture",
    [
        "def tearDownClass(cls): assert double(2) == 4",
        "def setUpClass(cls): cls.addClassCleanup(lambda: cls().assertEqual(double(2), 4))",
    ],
)
def test_class_fixture_fails_under_a_runner_that_exits_with_status_0(fixture):
    tests = (
        f"import unittest\nclass Case(unittest.TestCase):\n    @classmethod\n    {fixture}\n"
        "    def test_nothing(self): pass\nunittest.main(exit=False)\nprint('done')\n"
    )
    cases = list_scenario_cases({"tests": tests})
    assert [run_tests(case.code, tests).all_passed for case in cases] == [True, False]
