"""What operators of llama-server use, against the same server on llama.cpp's CPU backend.

The model is small and random, so that servers start at once and rounding errors stay far below a fault's.
"""

import os
import re
import sys

import gguf
import numpy as np
import pytest
from engine import HELPERS, ON_CPU, ON_DEVICE, PROGRAMS, assert_nothing_fell_back, environment, run
from project import MODEL, ROOT

# Where no device is named, one that takes the plugin's paths for a GPU.
DEVICE = {"TM_BACKEND": os.environ.get("TM_BACKEND", str(HELPERS / "libposing_backend.so"))}
VOCABULARY, CONTEXT, TOLERANCE = 400, 256, 0.05
# In a cache of 4 or 5 bits, a small difference can move a value by a whole step.
COARSE_TOLERANCE = 0.2
WORDS = list(range(259, VOCABULARY))  # the tokens after the bytes
PROMPT = WORDS[:40]


def write_model(path, *options):
    shape = (
        f"--layers 3 --width 256 --hidden 512 --heads 4 --kv-heads 2 --head-size 64 --vocabulary {VOCABULARY}"
    )
    run(sys.executable, ROOT / "scripts/random_model.py", path, *shape.split(), *options)
    return path


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model") / "model.gguf")


@pytest.fixture
def both(serve, model):
    """Starts a server on the plugin and one on the CPU."""
    common = ["--model", model, "--ctx-size", str(CONTEXT), "--parallel", "1", "--cache-ram", "0", "-t", "1"]
    return lambda *options: (serve(*ON_DEVICE, *common, *options, **DEVICE), serve(*ON_CPU, *common, *options))


def complete(server, prompt, tokens=3, **settings):
    """The bias makes every server go on with one token, and does not change the probabilities in the reply."""
    settings = {"temperature": 0, "n_probs": VOCABULARY, "logit_bias": [[WORDS[-1], 100]], **settings}
    return server.post("/completion", prompt=prompt, n_predict=tokens, **settings)


def logits(reply):
    steps = (
        sorted(step["top_logprobs"], key=lambda top: top["id"]) for step in reply["completion_probabilities"]
    )
    return np.array([[top["logprob"] for top in step] for step in steps])


def error(got, wanted):
    """At the worst step, relative to the logits' spread."""
    worst = ((logits(got) - logits(wanted)).std(axis=1) / logits(wanted).std(axis=1)).max()
    print(worst)
    return worst


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ("-fa on", TOLERANCE),
        ("-fa off --no-mmap", TOLERANCE),
        ("-fa on -ctk f32 -ctv f32", TOLERANCE),
        ("-fa on -ctk q8_0 -ctv q8_0", TOLERANCE),
        ("-fa off -ctk q8_0 -ctv bf16", TOLERANCE),
        ("-fa on -ctk q5_0 -ctv q5_1", COARSE_TOLERANCE),
        ("-fa on -ctk q5_1 -ctv q4_0", COARSE_TOLERANCE),
        ("-fa on -ctk q4_0 -ctv q4_1", COARSE_TOLERANCE),
        ("-fa on -ctk q4_1 -ctv q5_0", COARSE_TOLERANCE),
    ],
)
def test_a_cache_is_written_and_shifted(both, options, tolerance):
    servers = both(*options.split(), "--context-shift")
    replies = [complete(server, (WORDS * 2)[: CONTEXT - 3], 6) for server in servers]
    assert all(reply["truncated"] and reply["tokens_predicted"] == 6 for reply in replies)
    assert error(*replies) < tolerance
    assert_nothing_fell_back(servers[0].stop())


def test_keys_of_bf16(both):
    """The CPU backend cannot shift these, so that is compared with f16."""
    servers = both("-fa", "on", "-ctk", "bf16", "-ctv", "bf16", "--context-shift")
    assert error(*(complete(server, PROMPT) for server in servers)) < TOLERANCE
    pair = servers[0], both("--context-shift")[1]
    assert error(*(complete(server, (WORDS * 2)[: CONTEXT - 3], 6) for server in pair)) < TOLERANCE
    assert_nothing_fell_back(servers[0].stop())


def test_a_cache_that_cannot_be_written_is_refused_with_the_reason(model):
    options = [*ON_DEVICE, "--model", model, "--fit", "on", "-c", "256", "-ctk", "iq4_nl", "-p", "a", "-n", "1"]
    result = run(PROGRAMS / "llama-completion", *options, env=environment(**DEVICE), check=False)
    assert "cannot write a cache of iq4_nl" in result.stderr
    assert result.returncode > 0, "it was ended by a signal"


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ("--gpu-layers 2", TOLERANCE),
        ("-ot ffn_up=CPU", TOLERANCE),
        ("--no-kv-offload -ctv iq4_nl -fa on", COARSE_TOLERANCE),
    ],
)
def test_work_is_shared_with_the_cpu(both, options, tolerance):
    servers = both(*options.split())
    assert error(*(complete(server, PROMPT) for server in servers)) < tolerance
    assert "TM0 ran" in servers[0].stop()


def test_experts_stay_on_the_cpu(both, tmp_path):
    mixture = write_model(tmp_path / "mixture.gguf", "--shape", "gpt-oss-20b")
    # With all of them in use, no rounding can change the choice.
    servers = both("--model", mixture, "--cpu-moe", "--override-kv", "gpt-oss.expert_used_count=int:32")
    assert error(*(complete(server, PROMPT) for server in servers)) < TOLERANCE
    log = servers[0].stop()
    assert "TM0 ran" in log
    assert int(re.search(r"graph splits = (\d+)", log)[1]) > 6, "each layer goes to the CPU and back"


@pytest.mark.parametrize("attention", ["on", "off"])
def test_a_saved_slot_is_restored_on_either_backend(both, tmp_path, attention):
    ours, theirs = both("--slot-save-path", tmp_path, "-fa", attention)
    complete(ours, PROMPT[:-2], 1)
    ours.post("/slots/0?action=save", filename="slot")
    wanted = complete(ours, PROMPT)
    for server, tolerance in (ours, 0), (theirs, TOLERANCE):
        complete(server, WORDS[50:], 1)
        server.post("/slots/0?action=restore", filename="slot")
        reply = complete(server, PROMPT)
        assert reply["timings"]["prompt_n"] == 2
        assert error(reply, wanted) <= tolerance
    assert_nothing_fell_back(ours.stop())


def write_adapter(path, model, rank=4):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", rank)
    rng = np.random.default_rng(0)
    for tensor in gguf.GGUFReader(model).tensors:
        if len(tensor.shape) == 2 and tensor.name != "token_embd.weight":
            columns, rows = map(int, tensor.shape)
            for part, shape in ("a", (rank, columns)), ("b", (rows, rank)):
                writer.add_tensor(f"{tensor.name}.lora_{part}", rng.normal(0, 0.1, shape).astype(np.float16))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def test_lora_is_applied_at_each_requests_scale(both, model, tmp_path):
    write_adapter(tmp_path / "lora.gguf", model)
    servers = both("--lora", tmp_path / "lora.gguf")
    replies = {
        scale: [complete(server, PROMPT, lora=[{"id": 0, "scale": scale}]) for server in servers]
        for scale in (1, 0, 0.5)
    }
    assert all(error(*pair) < TOLERANCE for pair in replies.values())
    assert error(replies[1][0], replies[0.5][0]) > 4 * TOLERANCE
    assert_nothing_fell_back(servers[0].stop())


def test_speculation_gives_the_real_models_own_text(serve):
    """The model is its own draft, on the same device."""
    draft = ["--spec-type", "draft-simple", "-md", MODEL, "-devd", "TM0", "--spec-draft-n-max", "4"]
    server = serve(*ON_DEVICE, *draft, "--ctx-size", str(CONTEXT), **DEVICE)
    reply = server.post("/completion", prompt="1, 2, 3, 4, 5, 6, 7,", n_predict=14, temperature=0)
    assert reply["content"] == " 8, 9, 10, 11,"
    assert reply["timings"]["draft_n_accepted"] >= 4
    assert_nothing_fell_back(server.stop())


@pytest.mark.parametrize("pooling", ["mean", "last"])
def test_embeddings(both, pooling):
    servers = both("--embeddings", "--pooling", pooling, "--parallel", "2")
    ours, theirs = (
        np.array(
            [item["embedding"] for item in server.post("/v1/embeddings", input=[PROMPT, WORDS[50:]])["data"]]
        )
        for server in servers
    )
    assert np.linalg.norm(ours - theirs, axis=1).max() < TOLERANCE  # they have length 1
    assert_nothing_fell_back(servers[0].stop())
