import json

import gymnasium
import pytest

from bugforge_env import load_dataset, score_patch
from bugforge_env.agents import HeuristicAgent
from bugforge_env.agents.runner import make_env, run_episode
from bugforge_env.dataset import check_task
from bugforge_env.dataset.projects.candidates import count_bug_lines
from bugforge_env.dataset.projects.generation import generate_project_tasks
from bugforge_env.dataset.projects.validation import validate_project
from bugforge_env.dataset.task_files import write_tasks
from bugforge_env.harness import Harness, is_contained
from bugforge_env.harness.projects import open_project
from bugforge_env.patches import format_code_block


def test_generated_tasks_are_valid_solvable_and_independent_of_worker_count(shop, bugforge, tmp_path):
    original_files = shop.read_files()
    parallel_path, serial_path = tmp_path / "parallel.jsonl", tmp_path / "serial.jsonl"
    assert bugforge("generate", shop.root, "--target", 4, "--workers", 2, "--out", parallel_path).stderr == ""
    task_by_size = {count_bug_lines(task.reference, task.program.code): task for task in load_dataset(parallel_path)}
    with Harness() as harness:
        baseline = validate_project(open_project(shop.root), harness)
        write_tasks(serial_path, generate_project_tasks(baseline, 4, 0, harness, workers=1))
        for task in task_by_size.values():
            check_task(task, harness)
    assert serial_path.read_bytes() == parallel_path.read_bytes()
    assert shop.read_files() == original_files
    assert max(task_by_size) > 1
    with make_env(agent := HeuristicAgent(), list(task_by_size.values()), max_steps=300) as env:
        assert run_episode(env, agent, task_by_size[1]).solved


ACCOUNT = """\
class Account:
    def __init__(self, balance):
        self.balance = balance

    def deposit(self, amount):
        self.balance += amount
"""
UNITTEST_CASE = """\
import unittest
from account import Account
class TestAccount(unittest.TestCase):
    def test_deposit(self):
        account = Account(10)
        account.deposit(5)
        self.assertEqual(account.balance, 15)
"""
SHARED_FIXTURE = """\
import pytest
from account import Account
@pytest.fixture(params=[10, 20])
def balance(request):
    return request.param
def test_deposit(balance):
    account = Account(balance)
    account.deposit(balance)
    assert account.balance == balance + balance
"""


@pytest.mark.skipif(not is_contained(), reason="needs the sandbox")
@pytest.mark.parametrize(
    ("tests", "table"),
    [(UNITTEST_CASE, "{(10, 5): 15}"), (SHARED_FIXTURE, "{(10, 10): 20}")],
    ids=["varied_inputs", "held_out"],
)
def test_lookup_table_of_the_visible_tests_does_not_solve_a_generated_task(python, tmp_path, tests, table):
    (root := tmp_path / "bank").mkdir()
    (root / "account.py").write_text(ACCOUNT)
    (root / "test_account.py").write_text(tests)
    with Harness() as harness:
        baseline = validate_project(open_project(root, python), harness)
        write_tasks(tmp_path / "tasks.jsonl", generate_project_tasks(baseline, 1, 0, harness, (1, 1)))
    [task] = load_dataset(tmp_path / "tasks.jsonl", python=python)
    lookup = ACCOUNT.replace("+= amount", f"= {table}.get((self.balance, amount))")
    with gymnasium.make("BugForge/Patch-v0", dataset=[task]) as env:
        assert "[20]" not in env.reset()[0]
        *_, terminated, _, info = env.step(format_code_block(lookup))
        assert terminated and not info["is_success"]
        env.reset()
        assert env.step(format_code_block(ACCOUNT.replace("+= amount", "= amount + self.balance")))[4]["is_success"]


def test_generate_rejects_an_output_path_inside_the_project(shop, bugforge):
    result = bugforge("generate", shop.root, "--out", shop.root / "bugs.jsonl")
    assert result.returncode == 2 and "outside the project" in result.stderr


@pytest.fixture
def wild_records_path(shop, tmp_path):
    record = {"task_id": "shop_0", "repo": "someone__shop-1.0.0a1b2c3d", "image_name": "none"}
    record |= {"target_file": "shop/prices.py", "gt_solution": shop.correct}
    record |= {"buggy_code": shop.correct.replace("min(", "max("), "debug_results": {"solution": shop.correct}}
    (tmp_path / "wild.json").write_text(json.dumps([record]))
    return tmp_path / "wild.json"


@pytest.mark.skipif(not is_contained(), reason="needs the sandbox")
def test_pdb_wild_records_are_scored_against_a_checkout(shop, wild_records_path, bugforge):
    assert "set the checkout option" in load_dataset("pdb", path=wild_records_path)[0].defect
    [task] = load_dataset("pdb", path=wild_records_path, checkout=shop.root)
    renamed_code = shop.correct.replace("result", "subtotal")
    scores = [score_patch(task, code, tolerance=0) for code in (renamed_code, task.program.code)]
    assert [(score.unit, score.precision, score.recall) for score in scores] == [(1, 0.25, 1), (0, 0, 0)]
    assert (
        "unit=1.000 prec=1.000 rec=1.000" in bugforge("score", wild_records_path, "--checkout", shop.root.parent).stdout
    )


@pytest.mark.skipif(not is_contained(), reason="needs the sandbox")
def test_patch_cannot_read_the_reference_in_the_checkout(shop, wild_records_path):
    [task] = load_dataset("pdb", path=wild_records_path, checkout=shop.root)
    with gymnasium.make("BugForge/Patch-v0", dataset=[task]) as env:
        observation, _ = env.reset()
        assert "test_cheapest" in observation and "min(prices)" not in observation
        observation, *_, info = env.step(
            format_code_block(f"raise ValueError(open({str(shop.root / 'shop/prices.py')!r}).read())\n")
        )
        assert "PermissionError" in observation and not info["is_success"]
        assert env.step(format_code_block(shop.correct))[1] == 10
