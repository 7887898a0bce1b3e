"""llama.cpp's split by layers across two logical devices."""

import re

import pytest
import tiny_models
from engine import COMMON, HELPERS, LAYERS, OPS_PER_LAYER, PROGRAMS, environment, run
from project import BUILD

SERVING = [*COMMON, "--gpu-layers", "999", "--ctx-size", "256"]
POSING = str(HELPERS / "libposing_backend.so")


def complete(server):
    reply = server.post("/completion", prompt="The capital of France is", n_predict=4, temperature=0, n_probs=3)
    assert "Paris" in reply["content"]
    return [each["logprob"] for step in reply["completion_probabilities"] for each in step["top_logprobs"]]


@pytest.mark.parametrize("backend", ["cpu", POSING], ids=["cpu", "as-gpu"])
def test_two_devices_give_the_answer_of_one(serve, backend):
    whole = complete(serve(*SERVING, "--device", "TM0", TM_BACKEND=backend))
    # Validation refuses a buffer of one device in a call to the other.
    settings = {"TM_DEVICES": f"{backend},{backend}", "TM_VALIDATE": "1"}
    server = serve(*SERVING, "--device", "TM0,TM1", "--tensor-split", "1,2", **settings)
    assert complete(server) == pytest.approx(whole, abs=1e-4)
    log = server.stop()
    assert " leaves " not in log
    counts = {
        name: int(ops) / int(graphs) for name, ops, graphs in re.findall(r"(TM\d) ran (\d+) ops in (\d+)", log)
    }
    assert counts == pytest.approx(
        {"TM0": LAYERS * OPS_PER_LAYER / 3, "TM1": LAYERS * OPS_PER_LAYER * 2 / 3}, rel=0.15
    )


def test_a_split_of_each_tensor_gives_the_answer_of_one_device(serve):
    whole = complete(serve(*SERVING, "--device", "TM0", TM_BACKEND=POSING))
    settings = {"TM_DEVICES": f"{POSING},{POSING}", "TM_VALIDATE": "1"}
    server = serve(*SERVING, "--device", "TM0,TM1", "--split-mode", "tensor", **settings)
    # Each device rounds its own part of the activations to 8 bits.
    assert complete(server) == pytest.approx(whole, abs=0.3)
    log = server.stop()
    assert " leaves " not in log
    assert set(re.findall(r"(TM\d) ran", log)) == {"TM0", "TM1"}


def test_two_gpus_in_a_pipeline_match_the_cpu(tmp_path):
    model = tiny_models.write(tmp_path, "gpt-oss")
    executor = BUILD / "tests/executor/libtm_backend_executor.so"
    command = [HELPERS / "llama_compare", "-v", "-n", "8", "-s", "2", "-e", "0.04", model, "TM0,TM1"]
    log = run(*command, env=environment(TM_DEVICES=f"{executor},{executor}", TM_VALIDATE="1")).stderr
    assert "pipeline parallelism enabled" in log
    assert " leaves " not in log
    assert set(re.findall(r"(TM\d) ran", log)) == {"TM0", "TM1"}


def list_devices(selectors):
    return run(PROGRAMS / "llama-server", "--list-devices", env=environment(TM_DEVICES=selectors))


def test_logical_devices_share_their_memory():
    found = re.findall(r"TM\d: (\w+):0, .*\((\d+) MiB", list_devices(f"cpu,{POSING},cpu:0").stdout)
    (first, half), (other, whole), third = found
    assert (first, other, third) == ("cpu", "posing", (first, half))
    assert int(half) == int(whole) // 2


@pytest.mark.parametrize(
    ("selectors", "reason"),
    [("cpu,cpu:7", "no device cpu:7"), ("cpu,", "with commas between"), ("cpu," * 16 + "cpu", "up to 16")],
)
def test_a_bad_list_gives_no_device(selectors, reason):
    result = list_devices(selectors)
    assert reason in result.stderr
    assert "TM0:" not in result.stdout
