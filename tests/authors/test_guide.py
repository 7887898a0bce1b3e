"""Follows docs/writing-a-backend.md from an empty folder, against an installation of the build."""

import os
import re
import shlex

import pytest
from process import capture
from project import BUILD, LLAMA, MODEL, ROOT

GUIDE = (ROOT / "docs/writing-a-backend.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r"^```(\w*)\n(.*?)^```$", GUIDE, re.MULTILINE | re.DOTALL)
# Seven in each of 30 layers, and the logits.
MATMULS_A_STEP = 30 * 7 + 1
NEXT = "=== next step"


@pytest.fixture(scope="module")
def outputs(unsanitized, prefix, tmp_path_factory):
    """What each step prints. They run in one shell, and then the model runs again on a matmul that is wrong."""
    folder = tmp_path_factory.mktemp("vendor")
    steps = [
        text if kind == "sh" else f"printf %s {shlex.quote(text)} | git apply\n"
        for kind, text in BLOCKS
        if kind
    ]
    names = ["build", "conform", "model", "patch", "binary", "host"]
    steps = dict(zip(names, steps, strict=True))
    steps["exports"] = "nm -D --defined-only -j build/libtm_backend_acme.so\n"
    steps["wrong"] = "sed -i 's/sum += /sum -= /' ops.c\ncmake --build build\n" + steps["model"]
    settings = {name: value for name, value in os.environ.items() if not name.startswith("TM_BACKEND")}
    settings |= {
        "PREFIX": str(prefix),
        "MODEL": str(MODEL),
        "PATH": f"{prefix}/bin:{os.environ['PATH']}:{LLAMA}/bin",
        "CFLAGS": "-Wall -Wextra -Werror",
        "GIT_CEILING_DIRECTORIES": str(folder),
        "LLAMA_ARG_THREADS": "1",
        # Without it llama.cpp may exit before it has written the end of its log.
        "LD_PRELOAD": str(BUILD / "tests/engines/libdrain_log.so"),
    }
    script = f"echo '{NEXT}'\n".join(steps.values())
    run = capture(["sh", "-ec", script], settings, folder)
    return dict(zip(steps, run.stdout.split(NEXT + "\n"), strict=True))


def test_it_builds_under_its_own_name_and_is_not_the_default(outputs):
    assert "\n  acme:0  One host thread" in outputs["build"]
    assert "default: acme" not in outputs["build"]
    assert outputs["exports"] == "tm_backend_entry_v1\n"


def test_it_conforms(outputs):
    assert re.search(r"^quantized-matmul +yes$", outputs["conform"], re.MULTILINE)
    assert re.search(r"^\d{3,} passed, 0 failed", outputs["conform"], re.MULTILINE)


def test_llama_cpp_runs_every_matmul_on_it_and_nothing_else(outputs):
    assert "The capital of France is Paris." in outputs["model"]
    assert "TM0 is acme:0" in outputs["model"]
    assert f"TM0 ran {2 * MATMULS_A_STEP} ops" in outputs["model"]
    assert "leaves MUL_MAT" not in outputs["model"]
    assert "leaves ADD (f32, f32) to the CPU: there is no binary yet" in outputs["model"]


def test_the_answer_comes_from_its_matmul(outputs):
    assert "The capital of France is" in outputs["wrong"]
    assert "Paris" not in outputs["wrong"]


def test_the_added_op_conforms_and_llama_cpp_takes_it(outputs):
    assert re.search(r"^\d{2,} passed, 0 failed", outputs["binary"], re.MULTILINE)
    assert "leaves ADD" not in outputs["wrong"]
    assert int(re.search(r"TM0 ran (\d+) ops", outputs["wrong"])[1]) > 2 * MATMULS_A_STEP


def test_the_small_host_runs_it(outputs):
    assert outputs["host"] == "32 -16 64\n"
