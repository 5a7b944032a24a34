"""Install BugForge outside the checkout, and run `fix`, `train` and `ui` from that copy.

    python checks/install.py [--reuse-dependencies] [--source wheel] [--source git]

The git URL installs the last commit. With --reuse-dependencies, this interpreter's libraries are used.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path
from threading import Timer
from urllib.request import ProxyHandler, build_opener

from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from websockets.sync.client import connect

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]
_PACKAGE = "bugforge_env"
_PIP_COMMAND = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
_SHORT_TRAINING_OPTIONS = (
    "--steps 64 --envs 2 --workers 1 --set warm_up=32 --set validations=1 --set validation_tasks=2"
)
_UI_TIMEOUT_SECONDS = 180


def _check_condition(condition: object, failure_message: str) -> None:
    if not condition:
        sys.exit(f"failed: {failure_message}")


def _build_wheel(directory: Path) -> tuple[str, list[str]]:
    """Build a wheel in `directory`, and return its path and the files that it must install."""
    subprocess.run([*_PIP_COMMAND, "wheel", "--no-deps", "--wheel-dir", directory, REPOSITORY_ROOT], check=True)
    files = (
        path for path in (REPOSITORY_ROOT / _PACKAGE).rglob("*") if path.is_file() and "__pycache__" not in path.parts
    )
    return str(next(directory.glob("*.whl"))), [path.relative_to(REPOSITORY_ROOT).as_posix() for path in files]


def _get_git_url(_: Path) -> tuple[str, list[str]]:
    """Return this repository's URL for pip, and the files that it must install."""
    command = ["git", "ls-tree", "-r", "--name-only", "HEAD", _PACKAGE]
    files = subprocess.check_output(command, cwd=REPOSITORY_ROOT, text=True).splitlines()
    return f"git+{REPOSITORY_ROOT.as_uri()}", files


_SOURCES = {"wheel": _build_wheel, "git": _get_git_url}


class Installation:
    def __init__(self, directory: Path, requirement: str, *, reuses_dependencies: bool) -> None:
        paths = sysconfig.get_paths("venv", {"base": str(directory / "venv")})
        self.site_directory, self._script_directory = Path(paths["purelib"]), Path(paths["scripts"])
        self.working_directory = Path(shutil.copytree(REPOSITORY_ROOT / "examples" / "demo", directory / "work"))
        self._environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        venv.create(directory / "venv", symlinks=os.name == "posix")
        dependency_options = ["--no-deps"] * reuses_dependencies
        python = self._script_directory / "python"
        subprocess.run(
            [*_PIP_COMMAND, "--python", python, "install", "--no-compile", *dependency_options, requirement], check=True
        )
        if reuses_dependencies:
            # Python does not read the .pth files in a directory added this way, so an editable BugForge is excluded.
            (self.site_directory / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    def start_command(self, arguments: str) -> subprocess.Popen[str]:
        command = [str(self._script_directory / "bugforge"), *arguments.split()]
        return subprocess.Popen(
            command, cwd=self.working_directory, env=self._environment, stdout=subprocess.PIPE, text=True
        )

    def run_command(self, arguments: str) -> str:
        with self.start_command(arguments) as process:
            output, _ = process.communicate()
        _check_condition(process.returncode == 0, f"bugforge {arguments} exited with {process.returncode}\n{output}")
        return output

    def check_imported(self, module: str) -> None:
        """Exit unless `module` has bytecode, which shows that it was imported, since pip did not compile it."""
        source = self.site_directory / _PACKAGE / module
        bytecode_paths = source.parent.glob(f"__pycache__/{source.stem}.*.pyc")
        _check_condition(any(bytecode_paths), f"{module} did not run from the installed copy")


def _check_fix(installation: Installation) -> None:
    original_code = (installation.working_directory / "bowling.py").read_text()
    repair = json.loads(installation.run_command("fix bowling.py --tests test_bowling.py --seconds 60 --json --write"))
    _check_condition(repair["status"] == "fixed", "the demo was not repaired")
    _check_condition(
        (installation.working_directory / "bowling.py").read_text() != original_code, "the repair was not written"
    )
    installation.check_imported("agents/dqn/policy.py")


def _check_train(installation: Installation) -> None:
    installation.run_command(f"train --out run {_SHORT_TRAINING_OPTIONS}")
    _check_condition(
        (installation.working_directory / "run" / "best" / "policy.safetensors").exists(), "training wrote no policy"
    )
    installation.check_imported("agents/dqn/training.py")


def _check_ui(installation: Installation) -> None:
    with installation.start_command("ui --port 0 --no-browser") as server:
        watchdog = Timer(_UI_TIMEOUT_SECONDS, server.kill)
        watchdog.start()
        try:
            first_line = server.stdout.readline() if server.stdout else ""
            _check_condition("http://" in first_line, "the page's server did not start")
            url = first_line.split()[-1]
            build_opener(ProxyHandler({})).open(url).close()
            _check_condition("Fix it" in _get_button_labels(url), "the page was rendered without its Fix button")
        finally:
            server.send_signal(signal.SIGINT)
            server.wait()
            watchdog.cancel()
    installation.check_imported("ui/fix_page.py")


def _get_button_labels(url: str) -> list[str]:
    """Request the page over its WebSocket as a browser does, since Streamlit renders it only for a session."""
    labels = []
    with connect(f"{url.replace('http', 'ws', 1)}/_stcore/stream", proxy=None) as stream:
        stream.send(BackMsg(rerun_script={}).SerializeToString())
        while not (message := ForwardMsg.FromString(stream.recv(decode=False))).HasField("script_finished"):
            labels.append(message.delta.new_element.button.label)
    return labels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--source", action="append", choices=_SOURCES, help="what to install from; by default both")
    parser.add_argument("--reuse-dependencies", action="store_true")
    arguments = parser.parse_args()
    for source in arguments.source or _SOURCES:
        with tempfile.TemporaryDirectory(prefix="install-") as directory:
            requirement, files = _SOURCES[source](Path(directory))
            installation = Installation(Path(directory), requirement, reuses_dependencies=arguments.reuse_dependencies)
            missing_files = [name for name in files if not (installation.site_directory / name).exists()]
            _check_condition(not missing_files, f"{source} did not install {', '.join(missing_files)}")
            for check in (_check_fix, _check_train, _check_ui):
                check(installation)
        print(f"passed: {source} installs all {len(files)} files, and runs fix, train and ui")


if __name__ == "__main__":
    main()
