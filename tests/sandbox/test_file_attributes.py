"""File modes, owners, times and extended attributes can be changed inside the scratch directory only."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from bugforge_env.harness import Harness, is_contained
from bugforge_env.harness.projects import open_project
from bugforge_env.sandbox import kernel as kernel_calls
from bugforge_env.sandbox.cleanup import remove_path
from bugforge_env.task import Program

CREATE = "Path('a').write_text('text'); os.mkdir('d')\n"
CHANGES_INSIDE_SCRATCH = {
    "chmod": "os.chmod('a', 0o600); assert get_mode('a') == 0o600",
    "absolute path": "Path('a').absolute().chmod(0o755); assert os.access('a', os.X_OK)",
    "relative to the working directory": "os.chdir('d'); os.chmod('../a', 0o600); assert get_mode('../a') == 0o600",
    "descriptor": "os.fchmod(os.open('a', os.O_RDONLY), 0o640); assert get_mode('a') == 0o640",
    "dir_fd": "os.chmod('../a', 0o600, dir_fd=os.open('d', os.O_RDONLY)); assert get_mode('a') == 0o600",
    "deleted file": "fd = os.open('a', os.O_RDONLY); os.remove('a'); os.fchmod(fd, 0); assert os.fstat(fd).st_mode == stat.S_IFREG",
    "/proc/self/fd": "os.chmod(f\"/proc/self/fd/{os.open('a', os.O_PATH)}\", 0o600); assert get_mode('a') == 0o600",
    "hard link": "os.link('a', 'b'); os.chmod('b', 0o600); assert get_mode('a') == 0o600",
    "symbolic link": "os.symlink('a', 'b'); os.utime('b', (1, 2)); os.utime('b', (3, 4), follow_symlinks=False)\nassert (os.stat('a').st_mtime, os.lstat('b').st_mtime) == (2, 4)",
    "the mode is enforced": "os.chmod('a', 0o444); assert get_errno(open, 'a', 'w') == 'EACCES'",
    "nanoseconds": "os.utime('a', ns=(1, 2_000_000_123)); assert os.stat('a').st_mtime_ns == 2_000_000_123",
    "touch": "os.utime('a', (1, 2)); Path('a').touch(); Path('b').touch(); assert os.stat('a').st_mtime > 2 < os.stat('b').st_mtime",
    "copy2": "os.chmod('a', 0o751); os.utime('a', (1, 2)); shutil.copy2('a', 'b'); assert (get_mode('b'), os.stat('b').st_mtime) == (0o751, 2)",
    "copytree into the working directory": "os.chmod('d', 0o750); shutil.copytree('d', '.', dirs_exist_ok=True); assert get_mode('.') == 0o750",
    "chown": "os.chown('a', os.getuid(), os.getgid()); assert get_errno(os.chown, 'a', os.getuid() + 1, -1) == 'EPERM'",
    "thread": "(thread := threading.Thread(target=os.chmod, args=('a', 0o600))).start(); thread.join(); assert get_mode('a') == 0o600",
    "chmod +x": "Path('a').write_text('#!/bin/sh\\necho ran'); assert subprocess.check_output('chmod +x a && ./a', shell=True) == b'ran\\n'",
    "touch and cp -p": "os.system('touch -d @5 b && chmod 640 b && cp -p b c'); assert (get_mode('c'), os.stat('c').st_mtime) == (0o640, 5)",
    "errors": "assert [get_errno(os.chmod, path, 0) for path in ('absent', '', 'a/b', 'x' * 5000, 999)] == ['ENOENT', 'ENOENT', 'ENOTDIR', 'ENAMETOOLONG', 'EBADF']",
    "bad address": "import ctypes; libc = ctypes.CDLL(None, use_errno=True)\nfor address in (0, 1, -1): assert libc.chmod(ctypes.c_long(address), 0) == -1 and ctypes.get_errno() == errno.EFAULT",
    "signals": "signal.signal(signal.SIGALRM, lambda *_: None); signal.setitimer(signal.ITIMER_REAL, 0.002, 0.002)\nfor index in range(500): os.utime('a', (index, index)); assert os.stat('a').st_mtime == index\nsignal.setitimer(signal.ITIMER_REAL, 0)",
}
# PATH is a file that the candidate can read, outside the scratch directory.
CHANGES_OUTSIDE_SCRATCH = [
    "os.chmod(PATH, 0o777)",
    "os.chmod(os.path.dirname(PATH), 0o777)",
    "os.chmod(os.path.relpath(PATH), 0o777)",
    "os.chmod('..', 0o777)",
    "os.utime(PATH, (1, 1))",
    "os.utime(PATH)",
    "os.chown(PATH, os.getuid(), os.getgid())",
    "os.setxattr(PATH, 'user.name', b'value')",
    "os.removexattr(PATH, 'user.name')",
    "os.symlink(PATH, 'link'); os.chmod('link', 0o777)",
    "os.symlink(os.path.dirname(PATH), 'link'); os.chmod('link/file', 0o777)",
    "os.link(PATH, 'link'); os.chmod('link', 0o777)",
    "os.symlink(PATH, 'link'); os.link('link', 'hard', follow_symlinks=True); os.chmod('hard', 0o777)",
    "os.rename(PATH, 'moved')",
    "Path('new').touch(); os.replace('new', PATH)",
    "os.fchmod(os.open(PATH, os.O_RDONLY), 0o777)",
    "os.utime(os.open(PATH, os.O_RDONLY))",
    "os.chmod(f'/proc/self/fd/{os.open(PATH, os.O_RDONLY)}', 0o777)",
    "os.chmod('file', 0o777, dir_fd=os.open(os.path.dirname(PATH), os.O_RDONLY))",
    "subprocess.run(['chmod', '777', PATH]).returncode and os.chmod(PATH, 0o777)",
]


def get_attributes(path):
    """The change time records any change of a mode, owner, time, extended attribute or link count."""
    return [(status.st_mode, status.st_mtime_ns, status.st_ctime_ns) for status in (path.stat(), path.parent.stat())]


@pytest.fixture
def outside_file(readable_directory):
    (path := readable_directory / "file").write_text("text")
    return path


@pytest.mark.parametrize("statements", CHANGES_INSIDE_SCRATCH.values(), ids=CHANGES_INSIDE_SCRATCH)
def test_attributes_change_inside_scratch(run_statements, statements):
    outcome = run_statements(CREATE + statements)
    assert outcome.status == "passed", outcome.message


def test_extended_attributes_change_inside_scratch(run_statements, outside_file):
    try:
        os.setxattr(outside_file, "user.name", b"")
    except OSError:
        pytest.skip("the temporary directory has no extended attributes")
    statements = "os.setxattr('a', 'user.k', b'v\\0w'); assert os.getxattr('a', 'user.k') == b'v\\0w'\nos.removexattr('a', 'user.k'); assert 'user.k' not in os.listxattr('a')"
    assert run_statements(CREATE + statements).status == "passed"


@pytest.mark.parametrize("kernel", ["native", "abi1", "wsl2"])
def test_attributes_outside_scratch_do_not_change(run_statements, outside_file):
    before = get_attributes(outside_file)
    for statement in CHANGES_OUTSIDE_SCRATCH:
        outcome = run_statements(f"PATH = {str(outside_file)!r}\n{statement}")
        assert outcome.message.startswith(("PermissionError", "OSError: [Errno 18]")), (statement, outcome.message)
        assert get_attributes(outside_file) == before, statement


def test_changing_a_link_itself_leaves_its_target_outside_unchanged(run_statements, outside_file):
    before = get_attributes(outside_file)
    statements = "os.utime('link', (1, 1), follow_symlinks=False); os.lchown('link', -1, os.getgid())"
    assert run_statements(f"os.symlink({str(outside_file)!r}, 'link'); {statements}").status == "passed"
    assert get_attributes(outside_file) == before


def test_swapping_a_link_during_the_call_does_not_redirect_it(run_statements, outside_file):
    before = get_attributes(outside_file)
    statements = f"""\
Path('a').touch(); os.symlink('a', 'link')
child = os.fork()
while not child and not os.path.exists('stop'):
    for target in ({str(outside_file)!r}, 'a'):
        os.symlink(target, 'new'); os.replace('new', 'link')
child or os._exit(0)
results = []
while len(results) < 500 or not {{None, 'EPERM'}} <= set(results):
    results.append(get_errno(os.chmod, 'link', 0o777))
Path('stop').touch(); os.wait()"""
    assert run_statements(statements).status == "passed"
    assert get_attributes(outside_file) == before


@pytest.mark.parametrize("kernel", ["native", "abi1"])
def test_files_move_between_scratch_directories(run_statements):
    statements = """\
inode = os.stat('a').st_ino
os.rename('a', 'd/b'); os.link('d/b', 'c'); os.mkdir('e'); os.replace('d/', 'e/d/')
subprocess.run(['mv', 'c', 'e/c'], check=True)
assert os.stat('e/d/b').st_ino == os.stat('e/c').st_ino == inode
assert [get_errno(os.rename, *paths) for paths in (('absent', 'e/x'), ('e/c', 'e/d'))] == ['ENOENT', 'EISDIR']"""
    outcome = run_statements(CREATE + statements)
    assert outcome.status == "passed", outcome.message


@pytest.mark.parametrize("kernel", ["wsl2"])
def test_without_a_listener_changes_fail_but_copy_and_touch_work(run_statements):
    statements = """\
assert get_errno(os.chmod, 'a', 0o700) == get_errno(os.utime, 'a', (1, 1)) == 'EPERM'
assert get_errno(os.chmod, 'absent', 0) == get_errno(os.utime, 'absent') == 'ENOENT'
assert os.system('chmod +x a') != 0
os.chmod('a', get_mode('a'))
os.close(os.open('d/private', os.O_CREAT, 0o600))
shutil.copy('d/private', 'b'); shutil.copy2('a', 'c'); shutil.copytree('d', 'e')
modified = os.stat('a').st_mtime_ns
while os.stat('a').st_mtime_ns == modified: Path('a').touch()
Path('new').touch()
assert os.stat('a').st_mtime_ns > modified and Path('a').read_text() == Path('c').read_text() == 'text'
assert all(map(os.path.exists, ('b', 'e/private', 'new')))"""
    outcome = run_statements(CREATE + statements)
    assert outcome.status == "passed", outcome.message


def test_run_does_not_inherit_the_modes_of_the_previous_run(run_statements):
    outcome = run_statements("os.makedirs('a/b'); os.chmod('a/b', 0); os.chmod('a', 0); os.chmod('.', 0)")
    assert outcome.status == "passed"
    assert run_statements("Path('new').touch(); assert not os.path.exists('a')").status == "passed"


@pytest.mark.skipif(not is_contained(), reason="this system has no sandbox")
@pytest.mark.parametrize("mode", [0, 0o100, 0o400, 0o500])
def test_remove_path_ignores_modes_and_does_not_follow_links(tmp_path, mode):
    (outside := tmp_path / "outside").mkdir(mode=0o500)
    (deepest := tmp_path / "tree/a/b").mkdir(parents=True)
    (deepest / "file").touch()
    (deepest / "link").symlink_to(outside)
    for directory in (deepest, *deepest.parents[:2]):
        directory.chmod(mode)
    with ThreadPoolExecutor(1, initializer=kernel_calls.drop_capabilities) as unprivileged:
        unprivileged.submit(remove_path, tmp_path / "tree").result()
    assert list(tmp_path.iterdir()) == [outside] and outside.stat().st_mode & 0o777 == 0o500


def test_project_tests_change_modes_and_the_copy_is_restored(call_on_kernel, tmp_path):
    code = "import os\ndef lock(path):\n    os.chmod(path, 0)\n"
    (tmp_path / "locks.py").write_text(code)
    (tmp_path / "data").mkdir()
    (tmp_path / "data/file").write_text("text")
    (tmp_path / "test_locks.py").write_text(
        "import os, locks\ndef test_lock(tmp_path):\n    assert open('data/file').read() == 'text'\n"
        "    for path in ('data/file', 'data', tmp_path):\n        locks.lock(path)\n        assert os.stat(path).st_mode & 0o777 == 0\n"
    )
    program = Program(code, path="locks.py", project=open_project(tmp_path, sys.executable))

    def run_twice():
        with Harness() as harness:
            return [harness.run(program, "").first_failure for _ in range(2)]

    with ThreadPoolExecutor(1, initializer=kernel_calls.drop_capabilities) as unprivileged:
        assert unprivileged.submit(run_twice).result() == [None, None]
    assert (tmp_path / "data/file").stat().st_mode & 0o400


def test_sibling_processes_each_have_a_broker(call_on_kernel, tmp_path):
    script = """
import os, sys
from pathlib import Path
from bugforge_env.sandbox import candidate_profile, supervisor
ruleset = candidate_profile.build_ruleset(scratch := Path(sys.argv[1]))
settings = candidate_profile.build_profile(ruleset, scratch).to_settings()
index = supervisor.fork_sandboxed(str(scratch), settings | {"pipes": ()}, 2)
(path := scratch / str(index)).touch()
path.chmod(0o600 + index)
os.write(1, f"{path.stat().st_mode & 0o777:o}\\n".encode())
os._exit(0)
"""
    (scratch := tmp_path / "scratch").mkdir()
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script, scratch], **options) as supervisor:
        assert sorted(supervisor.stdout.readline() for _ in range(2)) == ["600\n", "601\n"]
    assert supervisor.returncode == 0 and not Path(scratch).exists()


def test_modes_still_change_after_the_supervisor_is_killed(call_on_kernel):
    program = Program(
        "import os\ndef find_server():\n    open('a', 'w').close()\n    os.chmod('a', 0o600)\n    return os.getppid()"
    )
    with Harness() as harness:
        server = psutil.Process(int(harness.run(program, "assert find_server() == 0").outcomes[0].actual))
        server.parent().kill()
        assert harness.run(program, "assert find_server()").all_passed
