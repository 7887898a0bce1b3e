"""The plugin's results against llama.cpp's own CPU backend, on the same file."""

import pydoc_data.topics
import re

import pytest
from engine import HELPERS, ON_CPU, ON_DEVICE, PROGRAMS, graphs_run, run
from project import MODEL

CHUNKS, CHUNK_TOKENS = 6, 512


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    """English prose that every machine with these tests has: the data model of Python's own manual."""
    path = tmp_path_factory.mktemp("text") / "text.txt"
    topics = pydoc_data.topics.topics
    path.write_text(" ".join((topics["objects"] + topics["types"]).split()), encoding="utf-8")
    return path


def perplexity(text, options):
    sizes = ["--ctx-size", str(CHUNK_TOKENS), "--batch-size", str(CHUNK_TOKENS), "--chunks", str(CHUNKS)]
    result = run(PROGRAMS / "llama-perplexity", *options, *sizes, "--file", text)
    log = result.stdout + result.stderr
    return float(re.search(r"Final estimate: PPL = ([\d.]+)", log)[1]), log


def test_perplexity_is_within_one_percent(text):
    ours, log = perplexity(text, ON_DEVICE)
    assert graphs_run(log) == CHUNKS
    theirs, log = perplexity(text, ON_CPU)
    assert "TM0 ran" not in log
    print(f"perplexity {ours} on TM0, {theirs} on the CPU")
    assert theirs < 50, "the model file does not predict English"
    assert ours == pytest.approx(theirs, rel=0.01)


def test_logits_match_in_batches_in_steps_and_across_sequences():
    tokens, sequences = 64, 4
    result = run(HELPERS / "llama_compare", "-n", str(tokens), "-s", str(sequences), MODEL, "TM0")
    graphs = [int(count) for count in re.findall(r"TM0 ran \d+ ops in (\d+) graphs", result.stderr)]
    assert graphs == [1 + tokens, 1 + tokens // sequences]
