"""How to run llama.cpp's programs on the plugin, and how to read their log."""

import functools
import os
import re
import subprocess

from process import capture
from project import BUILD, LLAMA, MODEL

PLUGIN = BUILD / "lib/tm/libggml-tm.so"
HELPERS = BUILD / "tests/engines"
PROGRAMS = LLAMA / "bin"

# llama.cpp shows a plugin's notes only at this verbosity.
COMMON = ["--model", MODEL, "--verbosity", "4", "--log-colors", "off", "--fit", "off", "--no-warmup"]
ON_DEVICE = [*COMMON, "--device", "TM0", "--gpu-layers", "999"]
ON_CPU = [*COMMON, "--device", "none"]

LAYERS = 30
# Two norms with their weights, seven products, two rotations, two cache writes, attention, GLU and two sums.
OPS_PER_LAYER = 19


@functools.cache
def sanitizer_runtimes():
    """A plugin that is built with AddressSanitizer loads only into a host that started with its runtime."""
    linked = subprocess.run(["ldd", PLUGIN], capture_output=True, text=True, check=True).stdout
    return re.findall(r"=> (\S*/libasan\.so\S*)", linked)


def environment(**settings):
    return {
        **os.environ,
        "LD_PRELOAD": ":".join([*sanitizer_runtimes(), str(HELPERS / "libdrain_log.so")]),
        # The hosts do not free everything before they exit. ggml_test checks the plugin for leaks.
        "ASAN_OPTIONS": "detect_leaks=0",
        "GGML_BACKEND_PATH": str(PLUGIN),
        **settings,
    }


def run(*command, env=None, check=True):
    return capture(command, env or environment(), check=check)


def assert_nothing_fell_back(log):
    """llama.cpp moves work to its own CPU backend without a word, so right answers alone prove nothing."""
    # The second split is the token embedding's, where the device does not look that up.
    assert set(re.findall(r"graph.* splits = (\d+)", log)) in ({"1"}, {"2"}), log[-4000:]
    assert not (declined := re.findall(r"TM0 leaves.*", log)), declined
    assert "TM0 ran" in log


def graphs_run(log):
    """The number of graphs that the plugin ran, after checking that each held all of the model's layers."""
    assert_nothing_fell_back(log)
    counts = re.findall(r"TM0 ran (\d+) ops in (\d+) graphs", log)
    ops, graphs = (sum(int(count[i]) for count in counts) for i in range(2))
    # A batch that wants no logits stops in the last layer.
    assert ops > graphs * (LAYERS - 1) * OPS_PER_LAYER, counts
    return graphs
