"""The scripts in examples/ run. BUGFORGE_DOCS_ROOT selects those of another source tree."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import gymnasium
import pytest

EXAMPLE_DIRECTORY = Path(os.environ.get("BUGFORGE_DOCS_ROOT", Path(__file__).parents[1])) / "examples"


@pytest.mark.parametrize("script_name", ["stock_dqn.py", "maskable_ppo.py"])
def test_training_example_prints_its_mean_reward(script_name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [script_name, "256"])
    # In this process, since a new one would spend most of its time importing torch.
    for value in runpy.run_path(str(EXAMPLE_DIRECTORY / script_name), run_name="__main__").values():
        if isinstance(value, gymnasium.Env):
            value.close()
    assert "mean reward on functions outside training" in capsys.readouterr().out


def test_custom_operator_example_repairs_its_task(tmp_path):
    # In a new process, so that its operator is not registered for the other tests.
    command = [sys.executable, EXAMPLE_DIRECTORY / "own_operator_and_dataset.py"]
    assert "`degrees` became `math.radians(degrees)`" in subprocess.check_output(command, cwd=tmp_path, text=True)
