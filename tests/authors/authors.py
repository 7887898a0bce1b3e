"""The backends that these tests use, and how to run the suite on a broken one."""

import json
import os
import subprocess

from project import BUILD, CPU, TM

TEMPLATE = BUILD / "tests/authors/libtm_backend_template.so"
BROKEN = BUILD / "tests/authors/libbroken_backend.so"


def environment(fault="", good=CPU):
    return {**os.environ, "FAULT": fault, "GOOD_BACKEND": str(good), "OMP_NUM_THREADS": "1"}


def conform(*arguments, fault="", good=CPU, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    command = [TM, "conform", *arguments]
    return subprocess.run(command, env=environment(fault, good), text=True, timeout=600, check=False, **options)


def report(*arguments, **options):
    """The JSON report, after checking that the exit status agrees with it."""
    run = conform("--json", *arguments, **options)
    found = json.loads(run.stdout)
    assert run.returncode == (2 if "status" in found else 0 if found["conforms"] else 1)
    return found


def failures(found):
    return [case for case in found["cases"] if case["result"] == "failed"]
