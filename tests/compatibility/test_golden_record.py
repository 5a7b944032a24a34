"""Fixed seeds give the recorded rollouts, prompts, edits, bugs and repairs.

After an intended change: `python checks/golden.py record tests/compatibility/golden.json quick`.
"""

import subprocess
import sys
from pathlib import Path

import pytest

from bugforge_env.harness import is_contained

REPOSITORY_ROOT = Path(__file__).parents[2]
RECORDED_PYTHON_VERSION = (REPOSITORY_ROOT / ".python-version").read_text().strip()


@pytest.mark.skipif(not is_contained(), reason="text episodes need the sandbox")
@pytest.mark.skipif(
    not sys.version.startswith(f"{RECORDED_PYTHON_VERSION}."),
    reason="error messages and executed-line counts differ between minor versions of Python",
)
def test_quick_subset_matches_the_golden_record():
    command = [sys.executable, REPOSITORY_ROOT / "checks/golden.py", "compare", Path(__file__).with_name("golden.json")]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
