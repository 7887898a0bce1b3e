"""What `tm conform` tells an author, on sound backends and on broken ones."""

import json
import os
import pty
import shutil
import signal
import subprocess
from contextlib import suppress
from xml.etree import ElementTree

import pytest
from authors import BROKEN, TEMPLATE, conform, environment, failures, report
from project import BUILD, CPU

pytestmark = pytest.mark.usefixtures("unsanitized")

# Three cases, of which the faults strike the first.
THREE_CASES = "--filter=@(unary/neg|binary/add|binary/mul)/plain/f32-*"


def last_line(run):
    return run.stdout.splitlines()[-1]


def test_json_is_all_of_standard_output():
    seed = 2**64 - 1
    found = report(f"{CPU}:0", f"--seed={seed}", THREE_CASES)
    assert [found[key] for key in ("backend", "seed", "passed", "failed", "skipped")] == ["cpu", seed, 3, 0, 0]
    assert found["device"]
    assert found["levels"] == []
    assert [(case["result"], case["message"]) for case in found["cases"]] == [("passed", "")] * 3


@pytest.mark.parametrize("fault", ["wrong-value", "crashes", "exits", "hangs", "loses-the-device"])
def test_a_fault_fails_its_case_and_the_run_goes_on(fault):
    run = conform(BROKEN, THREE_CASES, *["--timeout=2"] * (fault == "hangs"), fault=fault)
    assert (run.returncode, last_line(run)) == (1, "2 passed, 1 failed, 0 skipped")
    assert run.stdout.startswith("FAIL unary/neg/")
    assert "unary -> f32[7,149]" in run.stdout
    assert "x: f32[7,149] strides [149,1]" in run.stdout


def test_the_command_that_it_prints_repeats_the_failure(tmp_path):
    awkward = shutil.copy(BROKEN, tmp_path / "it's $HOME; é*.so")
    failure = conform(awkward, THREE_CASES, "--seed=99", fault="wrong-value").stdout.split("\n\n")[0]
    command = failure.split("repeat: ")[1]
    again = subprocess.run(
        command,
        shell=True,
        cwd="/",
        env=environment("wrong-value"),
        capture_output=True,
        text=True,
        check=False,
    )
    assert again.stdout.startswith(failure)
    assert last_line(again) == "0 passed, 1 failed, 0 skipped"


def test_without_forking_the_report_is_the_same_and_a_crash_is_the_suites_own():
    forked, alone = (report(BROKEN, THREE_CASES, *flags, fault="wrong-value") for flags in ([], ["--no-fork"]))
    assert alone == forked
    assert conform(BROKEN, THREE_CASES, "--no-fork", fault="crashes").returncode == -signal.SIGSEGV
    assert conform(BROKEN, THREE_CASES, "--no-fork", fault="loses-the-device").returncode == 2


def test_inputs_follow_the_seed_and_not_the_filter():
    def first_failure(*arguments):
        return failures(report(BROKEN, *arguments, fault="wrong-value"))[0]["message"]

    assert first_failure(THREE_CASES) == first_failure("--filter=@(copy/f16-f32|unary/neg/plain)/*")
    assert first_failure(THREE_CASES) != first_failure(THREE_CASES, "--seed=2")


def junit(tmp_path, *arguments, **options):
    found = report(*arguments, "--junit", tmp_path / "results.xml", **options)
    return found, ElementTree.parse(tmp_path / "results.xml").find("testsuite")


def test_junit_agrees_with_json(tmp_path):
    cases = "--filter=@(unary/neg/plain/f32-*|matmul/q4_0/packed/shape/m1-n@(7|48)-k@(64|256)/*)"
    found, suite = junit(tmp_path, BROKEN, cases, good=TEMPLATE, fault="drops-the-last-columns")
    assert [suite.get(key) for key in ("name", "tests", "failures", "skipped")] == ["template", "3", "1", "1"]
    assert [test.get("name") for test in suite.iter("testcase")] == [case["name"] for case in found["cases"]]
    (failed,) = failures(found)
    assert suite.find("testcase/failure").text == f"{failed['message']}\nrepeat: {failed['repeat']}"
    assert suite.find("testcase/skipped").get("message").startswith("op declined")


def test_junit_shows_a_failure_that_belongs_to_no_case(tmp_path):
    _, suite = junit(tmp_path, BROKEN, THREE_CASES, fault="crashes-at-close")
    assert (suite.get("tests"), suite.get("failures")) == ("4", "1")
    assert "while closing the device" in suite.find("testcase[@name='run']/failure").get("message")


def test_a_backends_text_stays_text(tmp_path):
    found, suite = junit(tmp_path, BROKEN, "--filter=table/is_complete", fault="bad-name")
    assert found["backend"] == suite.get("name") == 'Broken & <"??é">'


def test_a_report_that_cannot_be_written_is_a_failure():
    run = conform(CPU, THREE_CASES, "--junit=/dev/full")
    assert (run.returncode, run.stderr) == (
        1,
        "tm-conformance: cannot write /dev/full: No space left on device\n",
    )
    with open("/dev/full", "w") as full:
        assert conform(CPU, THREE_CASES, stdout=full).returncode == 1


def test_the_table_of_claims():
    cases = "--filter=@(unary/neg/plain/f32-*|matmul/q4_0/packed/@(diagonal|x-*)|matmul/q6_K/packed/diagonal)"
    lines = [line.split() for line in conform(TEMPLATE, cases).stdout.splitlines()]
    assert ["unary", "1", "0", "none"] in lines
    assert ["matmul", "4", "2", "q4_0*", "q6_K"] in lines
    assert report(TEMPLATE, cases)["claims"][1]["types"] == [
        {"name": "q4_0", "asked": 3, "claimed": 1},
        {"name": "q6_K", "asked": 1, "claimed": 1},
    ]


def test_progress_is_shown_only_on_a_terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    reader, terminal = pty.openpty()
    conform(CPU, THREE_CASES, stderr=terminal)
    os.close(terminal)
    shown = b""
    with suppress(OSError), open(reader, "rb", buffering=0) as screen:
        while part := screen.read(4096):
            shown += part
    assert b"\r\x1b[K0/3, 0 failed: unary/neg/plain/" in shown
    assert shown.endswith(b"\r\x1b[K")
    assert conform(CPU, THREE_CASES).stderr == ""


def test_a_backend_that_reaches_no_level_does_not_pass():
    found = report(BROKEN, "--quick", fault="claims-only-unary")
    assert (found["failed"], found["conforms"], found["error"]) == (0, False, "the backend reaches no level")
    assert found["passed"] > 100
    # A level whose patterns matched nothing would be out of every backend's reach.
    assert all(level["declined"] > 0 for level in found["levels"])


def test_a_failure_anywhere_costs_every_level():
    found = report(BROKEN, "--quick", good=TEMPLATE, fault="times-in-milliseconds")
    assert [case["name"] for case in failures(found)] == ["event/elapsed_is_in_seconds"]
    assert [level["name"] for level in found["levels"] if level["declined"] == 0] == ["quantized-matmul"]
    assert not any(level["reached"] for level in found["levels"])


def test_a_level_can_be_required():
    found = report(TEMPLATE, "--quick", "--require=quantized-matmul", "--require=decoder")
    assert [level["name"] for level in found["levels"] if level["reached"]] == ["quantized-matmul"]
    assert (found["conforms"], found["error"]) == (False, "the level decoder is required")


def test_a_filter_that_matches_nothing_fails():
    run = conform(CPU, "--filter=nothing")
    assert (run.returncode, run.stdout) == (
        1,
        "FAIL: no case matches the filter\n0 passed, 0 failed, 0 skipped\n",
    )


def test_a_list_of_nothing_fails():
    assert conform(CPU, "--list", "--filter=nothing").returncode == 1


def test_options_that_leave_cases_out():
    every, quick, varying = (
        conform(CPU, "--list", *flags).stdout.split() for flags in ([], ["--quick"], ["--no-same-bits"])
    )
    assert len(set(every)) == len(every)
    assert set() < set(quick) < set(every)
    listed = json.loads(conform(CPU, "--list", "--quick", "--json").stdout)
    assert [case["name"] for case in listed["cases"]] == quick
    assert {name.split("/")[0] for name in set(every) - set(varying)} == {"same-bits"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([BUILD / "missing.so"], "No such file"),
        ([__file__], "invalid ELF header"),
        ([BUILD / "lib/libtm.so"], "is not a backend"),
        ([f"{CPU}:9"], "cannot open device 9"),
        ([CPU, "--timeout=soon"], "the timeout must be"),
        ([CPU, "--require=gold"], 'there is no level "gold"'),
        ([CPU, "--require=core", "--filter=copy/*"], "--require takes no --filter"),
        ([CPU, "--junit", BUILD / "missing/results.xml"], "results.xml: No such file"),
    ],
)
def test_a_run_that_cannot_start_exits_with_2(arguments, message):
    run = conform(*arguments)
    assert (run.returncode, run.stdout) == (2, "")
    assert message in run.stderr
