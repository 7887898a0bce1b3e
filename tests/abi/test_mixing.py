"""Hosts and backends that were built from different minor versions of the headers work together."""

import json

import pytest
from project import BUILD, CPU, TM
from surface import HEADERS, ROOT, read_surface, run
from versions import FROZEN, later_version

pytestmark = pytest.mark.usefixtures("unsanitized")

TODAYS_HOST = BUILD / "tests/authors/dlopen_host"
PRODUCT = "32 -16 64\n"
each_baseline = pytest.mark.parametrize("baseline", FROZEN, ids=lambda folder: folder.name)


def build_host(headers, folder):
    run("gcc", "-std=c11", f"-I{headers}", ROOT / "examples/dlopen_host.c", "-ldl", "-o", folder / "host")
    return folder / "host"


def build_backend(headers, folder, *arguments):
    library = folder / "libtm_backend_other.so"
    run("gcc", "-shared", "-fPIC", "-fvisibility=hidden", f"-I{headers}", *arguments, "-lm", "-o", library)
    return library


@pytest.fixture(scope="module")
def later(tmp_path_factory):
    return later_version(tmp_path_factory.mktemp("later"))


@pytest.fixture(scope="module")
def later_backend(later):
    """The template, with a kit that has the longer structs too."""
    sources = [*ROOT.glob("plugins/template/*.c"), *ROOT.glob("core/kit/*.c")]
    names = ['-DBACKEND_NAME="other"', '-DBACKEND_VERSION="0"', "-D_GNU_SOURCE"]
    return build_backend(later, later, f"-I{ROOT}/core/include", *names, *sources)


@pytest.fixture(scope="module")
def frozen_backends(tmp_path_factory):
    source = ROOT / "tests/abi/plain_backend.c"
    return {folder: build_backend(folder, tmp_path_factory.mktemp("frozen"), source) for folder in FROZEN}


def check_under_todays_hosts(backend, headers, cases, monkeypatch):
    """Under a host with only dlopen, under the suite, and through libtm with its checks on."""
    assert run(TODAYS_HOST, backend) == PRODUCT
    report = json.loads(run(TM, "conform", backend, "--json", "--filter", cases))
    assert report["passed"] >= 20
    assert [case["name"] for case in report["cases"] if case["result"] != "passed"] == []
    monkeypatch.setenv("TM_BACKEND_PATH", str(backend))
    monkeypatch.setenv("TM_VALIDATE", "1")
    listed = json.loads(run(TM, "list", "--json"))["backends"][0]
    assert (listed["abi_major"], listed["abi_minor"]) == read_surface(headers).version
    assert listed["devices"][0]["kind"] == "cpu"
    formats = json.loads(run(TM, "formats", listed["name"], "--json"))["formats"]
    assert next(entry for entry in formats if entry["name"] == "q8_0")["backends"] == {
        listed["name"]: ["matmul"]
    }


SHARED_CASES = (
    "table/!(entry_refuses*|prints*)|device/*|plan/one-op/matmul|matmul/q8_0/packed/shape/m1-n?(?)?-*"
)


@each_baseline
def test_a_frozen_backend_under_todays_hosts(baseline, frozen_backends, monkeypatch):
    cases = f"@({SHARED_CASES}|struct/@(tm_op|tm_tensor|params|tm_buffer_desc|tm_device_info|tm_buffer_info)/*)"
    check_under_todays_hosts(frozen_backends[baseline], baseline, cases, monkeypatch)


@each_baseline
def test_todays_backend_under_a_frozen_host(baseline, tmp_path):
    assert run(build_host(baseline, tmp_path), CPU) == PRODUCT


def test_a_later_backend_under_todays_hosts(later, later_backend, monkeypatch):
    assert read_surface(later).version > read_surface(HEADERS).version
    cases = f"@({SHARED_CASES}|struct/!(tm_plane/*|tm_transform/*)|plan/any-op/*|invalid/@(any-op|plan|run)/*)"
    check_under_todays_hosts(later_backend, later, cases, monkeypatch)


@each_baseline
def test_a_later_backend_under_a_frozen_host(baseline, later_backend, tmp_path):
    assert run(build_host(baseline, tmp_path), later_backend) == PRODUCT


def test_todays_and_frozen_backends_under_a_later_host(later, frozen_backends, tmp_path):
    host = build_host(later, tmp_path)
    assert [run(host, backend) for backend in [CPU, *frozen_backends.values()]] == [PRODUCT] * (1 + len(FROZEN))
