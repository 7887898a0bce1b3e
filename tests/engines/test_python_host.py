"""The plugin in llama-cpp-python, whose ggml has other tables and is opened with RTLD_LOCAL."""

import sys

import pytest
from engine import PLUGIN, graphs_run, run
from project import MODEL

CHAT = """
import ctypes, os, sys
from pathlib import Path
import llama_cpp

plugin, model, flash = sys.argv[1:]
# Through libllama, since the package has several copies of libggml and uses only one.
llama = ctypes.CDLL(Path(llama_cpp.__file__).parent / "lib" / "libllama.so")
llama.ggml_backend_load(os.fsencode(plugin))
llm = llama_cpp.Llama(model, n_gpu_layers=-1, flash_attn=flash == "on")
messages = [{"role": "user", "content": "What is the capital of France?"}]
print(llm.create_chat_completion(messages, temperature=0, max_tokens=16)["choices"][0]["message"]["content"])
llm.close()
"""


@pytest.mark.python_host
@pytest.mark.parametrize("flash", ["on", "off"])
def test_answers_a_chat_request(flash):
    result = run(sys.executable, "-c", CHAT, PLUGIN, MODEL, flash)
    assert "Paris" in result.stdout
    assert graphs_run(result.stderr) > 1
