"""Where the parts under test are. `make test` sets the TM_ variables."""

import os
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("TM_BUILD_DIR", ROOT / "build")).resolve()
LLAMA = Path(os.environ.get("TM_LLAMA_DIR", ROOT / ".deps/llama")).resolve()
MODEL = Path(os.environ.get("TM_TEST_MODEL", ROOT / ".deps/models/SmolLM2-135M-Instruct-Q4_K_M.gguf")).resolve()
TM = BUILD / "bin/tm"
CPU = BUILD / "lib/tm/libtm_backend_cpu.so"


def cmake_setting(name):
    return re.search(rf"^{name}:\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)[1]
