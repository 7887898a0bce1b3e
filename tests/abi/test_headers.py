"""Today's headers and libraries against the rules in docs/abi-rules.md and every frozen baseline."""

import re

import guards
import pytest
from project import BUILD
from surface import HEADERS, ROOT, exported_symbols, header_files, run
from versions import FROZEN

each_baseline = pytest.mark.parametrize("baseline", FROZEN, ids=lambda folder: folder.name)
PUBLIC = ROOT / "core/include"
LIBTM = ["-fsyntax-only", "-pedantic", "-Wall", "-Wextra", "-Werror", f"-I{HEADERS}", f"-I{PUBLIC}"]
STRICT = [
    "-fsyntax-only",
    "-pedantic-errors",
    "-Wall",
    "-Wextra",
    "-Wshadow",
    "-Wundef",
    "-Wconversion",
    "-Werror",
]


@pytest.mark.parametrize(
    "compiler",
    [
        "gcc -x c -std=c11",
        "clang -x c -std=c11",
        "g++ -x c++ -std=c++11",
        "clang++ -x c++ -std=c++11",
        "g++ -x c++ -std=c++20",
        "clang++ -x c++ -std=c++20",
    ],
)
def test_each_header_compiles_alone_and_twice(compiler, tmp_path):
    for number, path in enumerate(header_files(HEADERS)):
        (tmp_path / f"{number}.txt").write_text(f"#include <{path.relative_to(HEADERS)}>\n" * 2)
    run(*compiler.split(), *STRICT, f"-I{HEADERS}", *tmp_path.iterdir())


@pytest.mark.parametrize("compiler", ["gcc -x c -std=c11", "g++ -x c++ -std=c++11"])
def test_libtms_headers_compile_with_no_padding(compiler):
    run(*compiler.split(), *LIBTM, "-Wpadded", "-", source="#include <tm/tm.h>\n")


def test_fixed_size_vectors_compile_as_cpp():
    source = (
        "#include <tm/vector.h>\nTM_VECTOR_DEFINE(f16x3, F16, 3)\ntemplate struct tm_vector<TM_TYPE_E2M1, 32>;"
    )
    run("g++", "-x", "c++", "-std=c++17", *LIBTM, "-", source=source)


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_a_backend_in_cpp_exports_the_c_name(compiler, tmp_path):
    source = """#include <tm/abi.h>
        tm_status tm_backend_entry_v1(const tm_host *, const tm_backend_v1 **) { return TM_OK; }"""
    options = ["-shared", "-nostdlib", "-fPIC", "-fvisibility=hidden", f"-I{HEADERS}", "-x", "c++", "-"]
    run(compiler, *options, "-o", tmp_path / "backend.so", source=source)
    assert exported_symbols(tmp_path / "backend.so") == ["tm_backend_entry_v1"]


def test_the_headers_depend_on_nothing():
    text = "".join(path.read_text() for path in header_files(HEADERS))
    assert set(re.findall(r"#include <(.+)>", text)) == {"stdint.h"}


def test_no_name_collides_with_turbomind():
    text = "".join(path.read_text() for path in header_files(HEADERS) + header_files(PUBLIC))
    assert not re.findall(r"\bTM_(?:CHECK|DEVICE|HOST_DEVICE|LOG_\w+)\b", text)


def test_structs_have_the_form_that_can_grow():
    guards.check_form(HEADERS)


@each_baseline
def test_sizes_offsets_types_and_numbers(baseline):
    guards.check_layout(HEADERS, baseline)


@each_baseline
def test_abidiff(baseline):
    guards.check_abidiff(HEADERS, baseline)


def test_additions_have_a_new_minor_version():
    guards.check_version(HEADERS, FROZEN[-1])


@pytest.mark.parametrize("module", sorted(BUILD.glob("lib/tm/*.so")), ids=lambda path: path.name)
def test_a_module_exports_one_symbol(module):
    is_backend = module.name.startswith("libtm_backend_")
    assert exported_symbols(module) == ["tm_backend_entry_v1" if is_backend else "ggml_backend_init"]
    assert is_backend != ("[libtm.so" in run("readelf", "--dynamic", module))


@each_baseline
def test_libtm_keeps_every_symbol(baseline):
    assert set((baseline / "libtm.symbols").read_text().split()) <= set(
        exported_symbols(BUILD / "lib/libtm.so")
    )


def test_libtm_exports_only_what_its_headers_declare():
    text = "".join(path.read_text() for path in (PUBLIC / "tm").glob("*.h"))
    assert set(exported_symbols(BUILD / "lib/libtm.so")) <= set(re.findall(r"\b(tm_\w+)\(", text))
