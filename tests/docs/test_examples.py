"""Runs the manual's examples against an installation of the build.

A `c` block that defines main must compile without warnings and exit with 0. If the page's next block is a
`text` block, that is what the program must print.

In a `console` block, lines that start with `$ ` are commands. They must succeed and print the other lines,
where `...` stands for any text. They run on the CPU backend, with the page's latest program in example.c.
"""

import doctest
import os
import re

import pytest
from process import capture
from project import BUILD, LLAMA, MODEL, ROOT, cmake_setting

BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# A backslash carries it on to the next line.
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*\n)", re.MULTILINE)
PROGRAMS, SESSIONS = [], []

for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
    text, name, program = page.read_text(encoding="utf-8"), page.relative_to(ROOT), ""
    blocks = list(BLOCK.finditer(text))
    for block, following in zip(blocks, [*blocks[1:], None], strict=False):
        line = text.count("\n", 0, block.start(2)) + 1
        if block[1] == "console":
            SESSIONS.append(pytest.param(block[2], program, id=f"{name}:{line}"))
        if block[1] == "c" and re.search(r"\bint\s+main\s*\(", block[2]):
            # The compiler's messages then point into the page.
            program = f'#line {line} "{name}"\n{block[2]}'
            output = following[2] if following and following[1] == "text" else None
            PROGRAMS.append(pytest.param(program, output, id=f"{name}:{line}"))


@pytest.mark.parametrize(("source", "output"), PROGRAMS)
def test_a_program_runs(prefix, tmp_path, source, output):
    (tmp_path / "example.c").write_text(source, encoding="utf-8")
    flags = ["-std=c11", "-pedantic", "-Wall", "-Wextra", "-Werror", f"-I{prefix}/include"]
    if sanitizers := cmake_setting("TM_SANITIZE"):
        flags.append(f"-fsanitize={sanitizers}")
    libraries = [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-ltm", "-ltm_kit", "-lm", "-ldl"]
    capture([cmake_setting("CMAKE_C_COMPILER"), *flags, "example.c", *libraries, "-o", "example"], cwd=tmp_path)
    printed = capture([tmp_path / "example"], cwd=tmp_path).stdout
    if output is not None:
        assert printed == output


@pytest.mark.parametrize(("session", "program"), SESSIONS)
def test_commands_print_what_is_shown(unsanitized, prefix, tmp_path, session, program):
    (tmp_path / "example.c").write_text(program, encoding="utf-8")
    (tmp_path / "build").symlink_to(BUILD)
    (tmp_path / "model.gguf").symlink_to(MODEL)
    settings = {name: value for name, value in os.environ.items() if not name.startswith("TM_")}
    settings |= {
        "PREFIX": str(prefix),
        "PATH": f"{prefix}/bin:{os.environ['PATH']}:{LLAMA}/bin",
        "TM_BACKEND": "cpu",
        "LLAMA_ARG_THREADS": "1",
        # Without it llama.cpp may exit before it has written the end of its log.
        "LD_PRELOAD": str(BUILD / "tests/engines/libdrain_log.so"),
    }
    script = "exec 2>&1\n" + "".join(COMMAND.findall(session))
    printed = capture(["sh", "-ec", script], settings, tmp_path).stdout
    assert doctest.OutputChecker().check_output(COMMAND.sub("", session), printed, doctest.ELLIPSIS), printed
