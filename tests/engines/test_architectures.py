"""Other architectures than the real model's, against llama.cpp's CPU backend."""

import re

import pytest
import tiny_models
from engine import HELPERS, run

TOKENS, SEQUENCES = 72, 4


def compare(path):
    """Gives the log of a run whose logits matched."""
    options = ["-v", "-n", str(TOKENS), "-s", str(SEQUENCES), "-e", "0.04"]
    result = run(HELPERS / "llama_compare", *options, path, "TM0")
    print(result.stdout)
    return result.stderr


@pytest.mark.parametrize("architecture", ["qwen3moe", "gpt-oss", "gemma3", "qwen2"])
def test_model_runs_whole_and_matches_the_cpu(architecture, tmp_path):
    log = compare(tiny_models.write(tmp_path, architecture))
    assert not re.findall(r"TM0 leaves.*", log)
    # For one sequence and then several, a context on the device and one on the CPU.
    assert re.findall(r"graph.* splits = (\d+)", log)[::2] in (["1", "1"], ["2", "2"])
    graphs = [int(count) for count in re.findall(r"TM0 ran \d+ ops in (\d+) graphs", log)]
    assert graphs == [1 + TOKENS, 1 + TOKENS // SEQUENCES]


def test_a_recurrent_model_is_shared_with_the_cpu(tmp_path):
    log = compare(tiny_models.write(tmp_path, "qwen35"))
    assert "TM0 leaves SSM_CONV" in log
    assert "TM0 leaves MUL_MAT" not in log
    assert "TM0 ran" in log
