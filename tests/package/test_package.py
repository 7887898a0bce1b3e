"""Each way of getting tm, tried outside the checkout: a program builds against it and a model runs on it."""

import json
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest
from process import capture
from project import BUILD, LLAMA, MODEL, ROOT

CONSUMER = Path(__file__).with_name("consumer")
LAYERS = 30


def run(*command, cwd="/", **settings):
    clean = {name: value for name, value in os.environ.items() if not name.startswith(("TM_", "GIT_"))}
    return capture(command, clean | {name: str(value) for name, value in settings.items()}, cwd)


def build_consumer(folder, *options, targets=()):
    """Gives the folder of backends that the package names, once both programs have run."""
    source = shutil.copytree(CONSUMER, folder / "consumer")
    build = folder / "build"
    run("cmake", "-S", source, "-B", build, *options)
    run("cmake", "--build", build, "--parallel", str(os.cpu_count()), "--target", "host", "helpers", *targets)
    modules = Path((build / "module_dir.txt").read_text())
    assert run(build / "host").stdout == f"{modules}/libtm_backend_cpu.so\n"
    assert run(build / "helpers").stdout == "matmul\n"
    return modules


def assert_runs_a_model(modules, folder):
    trace = folder / "trace.json"
    result = run(
        LLAMA / "bin/llama-completion",
        *("--model", MODEL, "--device", "TM0", "--gpu-layers", "999", "--fit", "off", "--no-warmup"),
        *("--prompt", "The capital of France is", "-no-cnv", "--predict", "1", "--temp", "0"),
        *("--ctx-size", "256", "--threads", "1"),
        GGML_BACKEND_PATH=modules / "libggml-tm.so",
        TM_BACKEND="cpu",
        TM_VALIDATE=1,
        TM_TRACE=trace,
    )
    assert "France is Paris" in result.stdout
    assert "TM_VALIDATE" not in result.stderr
    # llama.cpp would answer from its own backend too.
    assert [event["name"] for event in json.loads(trace.read_text())].count("attention") == LAYERS


def make_package(generator, pattern, folder):
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-G", generator, "-B", folder / "made")
    (package,) = (folder / "made").glob(pattern)
    return shutil.move(package, folder)


def test_the_command_finds_its_own_parts(prefix):
    listed = json.loads(run(prefix / "bin/tm", "list", "--json").stdout)
    built = {path.name for path in (BUILD / "lib/tm").glob("libtm_backend_*.so")}
    assert {backend["path"] for backend in listed["backends"]} == {f"{prefix}/lib/tm/{name}" for name in built}
    run(prefix / "bin/tm", "conform", "cpu", "--filter", "table/*")


def test_no_built_part_searches_the_current_folder():
    binaries = [BUILD / "bin/tm", *BUILD.glob("lib/**/*.so"), *BUILD.glob("libexec/tm/*")]
    paths = re.findall(r"PATH.*\[(.*)\]", run("readelf", "--dynamic", *binaries).stdout)
    assert paths and all(entry.startswith(("/", "$ORIGIN")) for path in paths for entry in path.split(":"))


def test_nothing_leads_back_to_the_checkout(prefix):
    texts = [path.read_text() for pattern in ("*.cmake", "*.pc") for path in prefix.rglob(pattern)]
    binaries = [prefix / "bin/tm", *prefix.rglob("*.so"), *prefix.glob("libexec/tm/*")]
    texts.append("".join(re.findall(r".*PATH.*", run("readelf", "--dynamic", *binaries).stdout)))
    assert "$ORIGIN" in texts[-1]
    for text in texts:
        assert str(ROOT) not in text and str(BUILD) not in text


def test_the_installed_manual_has_what_it_links_to(prefix):
    pages = list((prefix / "share/doc/tm").rglob("*.md"))
    links = [
        page.parent / name for page in pages for name in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text())
    ]
    assert links and [link for link in links if not link.exists()] == []


def test_find_package(prefix, tmp_path):
    assert build_consumer(tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}") == prefix / "lib/tm"


@pytest.mark.parametrize(
    ("package", "source", "output"),
    [("tm", "host.c", "libtm_backend_cpu.so"), ("tm-kit", "helpers.c", "matmul")],
)
def test_pkg_config(prefix, tmp_path, package, source, output):
    flags = run("pkg-config", "--cflags", "--libs", package, PKG_CONFIG_PATH=prefix / "lib/pkgconfig").stdout
    run("cc", CONSUMER / source, *shlex.split(flags), "-o", tmp_path / "program")
    assert output in run(tmp_path / "program", LD_LIBRARY_PATH=prefix / "lib").stdout


def test_the_man_page_has_every_option(prefix):
    page = (prefix / "share/man/man1/tm.1").read_text().replace("\\-", "-")
    option = re.compile(r"(?<![\w-])--[a-z][a-z-]*")
    assert set(option.findall(page)) == set(option.findall(run(prefix / "bin/tm", "--help").stdout))


def test_the_archive(tmp_path):
    run("tar", "-xf", make_package("TGZ", "tm-backend-*-linux-*.tar.gz", tmp_path), cwd=tmp_path)
    (modules,) = tmp_path.glob("tm-backend-*/lib/tm")
    assert_runs_a_model(modules, tmp_path)


@pytest.mark.skipif(not Path("/etc/debian_version").exists(), reason="only Debian and its kin can make a .deb")
def test_the_debian_package(tmp_path):
    package = make_package("DEB", "tm-backend_*.deb", tmp_path)
    needs = run("dpkg-deb", "--field", package, "Depends").stdout
    assert re.search(r"libc6 \(>= 2\.\d+\)", needs)
    assert not re.search("cuda|nvidia|hip|tm-backend", needs)
    run("dpkg-deb", "--extract", package, tmp_path / "root")
    run(tmp_path / "root/usr/bin/tm", "list")
    assert_runs_a_model(tmp_path / "root/usr/lib/tm", tmp_path)


def test_fetch_content(tmp_path):
    # A repository of the files as they are now, committed or not.
    git = ["git", f"--git-dir={tmp_path}/tm.git"]
    run("git", "init", "--bare", "--initial-branch=main", tmp_path / "tm.git")
    run(*git, f"--work-tree={ROOT}", "add", "--all", cwd=ROOT)
    identity = ["-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    run(*git, f"--work-tree={ROOT}", *identity, "commit", "--no-verify", "--message=Snapshot", cwd=ROOT)
    modules = build_consumer(
        tmp_path,
        f"-DTM_URL={(tmp_path / 'tm.git').as_uri()}",
        f"-DTM_GGML_INCLUDE_DIR={LLAMA}/include",
        "-DTM_CUDA=OFF",
        # Without optimization it compiles in seconds.
        "-DCMAKE_BUILD_TYPE=Debug",
        targets=["tm_backend_cpu", "ggml-tm"],
    )
    assert_runs_a_model(modules, tmp_path)
