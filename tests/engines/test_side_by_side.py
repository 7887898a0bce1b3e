"""scripts/side_by_side.py on a small random model, with llama.cpp's CPU backend as the peer."""

import re
import sys

from engine import PLUGIN, run
from project import LLAMA, ROOT

SCRIPT = [sys.executable, ROOT / "scripts/side_by_side.py", LLAMA, "--plugin", PLUGIN]
SMALL = [
    "--layers=2",
    "--width=256",
    "--hidden=256",
    "--heads=4",
    "--kv-heads=2",
    "--vocabulary=512",
    "--steps=3",
]


def test_each_kind_of_work_is_timed_and_checked():
    table = run(*SCRIPT, *SMALL, "--peer=CPU", "--work=1x0,c3x8,p16").stdout
    errors = re.findall(r"([\d.]+), ([\d.]+) ok", table)
    assert len(errors) == 3, table
    # The CPU agrees with itself only if the check repeats the right tokens on the right cache.
    assert all(float(peer) < 0.05 and float(ours) < 0.05 for peer, ours in errors), table


def test_logits_past_the_tolerance_fail():
    result = run(*SCRIPT, *SMALL, "--peer=CPU", "--work=2x4", "--tolerance=1e-9", check=False)
    assert result.returncode == 1
    assert "FAILED" in result.stdout
