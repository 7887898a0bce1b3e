"""Running a program from a test."""

import subprocess


def capture(command, env=None, cwd=None, check=True):
    """Gives the finished process, with its output as text. With `check`, it must have succeeded."""
    result = subprocess.run(
        command,
        cwd=cwd,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=900,
        check=False,
    )
    assert not check or result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]
    return result
