"""Run the tests under other interpreters, each in a new environment without torch. Tests that need torch skip.

    python checks/pythons.py python3.15 python3.10

An interpreter older than the current one is instead used as that of a project, which `bugforge fix` must repair.
PYTEST_ADDOPTS passes options on to pytest.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]
_EXCLUDED_PACKAGES = ("torch", "transformers", "stable-baselines3", "tensorboard")


def _list_requirements() -> list[str]:
    project = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    requirements = [
        *project["dependencies"],
        *project["optional-dependencies"]["browser"],
        "hypothesis",
        "pytest-timeout",
    ]
    return [requirement for requirement in requirements if not requirement.startswith(_EXCLUDED_PACKAGES)]


def _check_interpreter(python: str) -> bool:
    with tempfile.TemporaryDirectory(prefix="python-") as directory:
        subprocess.run([python, "-m", "venv", directory], check=True)
        venv_python = str(Path(directory, "bin", "python"))
        install_command = [venv_python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        version_check = f"import sys; sys.exit(sys.version_info < {sys.version_info[:2]})"
        if subprocess.run([venv_python, "-c", version_check]).returncode:
            subprocess.run([*install_command, "pytest"], check=True)
            command = [
                sys.executable,
                "-m",
                "bugforge_env",
                "fix",
                REPOSITORY_ROOT / "examples/demo",
                "--python",
                venv_python,
            ]
            return subprocess.run(command).returncode == 0
        subprocess.run([*install_command, *_list_requirements()], check=True)
        subprocess.run([*install_command, "--no-deps", "--editable", REPOSITORY_ROOT], check=True)
        return (
            subprocess.run(
                [venv_python, "-m", "pytest", "-q", "-p", "no:cacheprovider"], cwd=REPOSITORY_ROOT
            ).returncode
            == 0
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pythons", nargs="+", metavar="PYTHON")
    pythons = parser.parse_args().pythons
    if missing_pythons := [python for python in pythons if not shutil.which(python)]:
        parser.error(f"no such program: {', '.join(missing_pythons)}")
    failed_pythons = [python for python in pythons if not _check_interpreter(python)]
    print(f"failed: {', '.join(failed_pythons)}" if failed_pythons else f"passed: {', '.join(pythons)}")
    sys.exit(bool(failed_pythons))


if __name__ == "__main__":
    main()
