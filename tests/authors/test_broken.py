"""Proof that the suite can fail: each small fault in broken/ is caught, and for the right reason."""

import re

import pytest
from authors import BROKEN, TEMPLATE, failures, report
from project import ROOT

pytestmark = pytest.mark.usefixtures("unsanitized")

UNARY = "unary/neg/plain/f32-*"
WRONG = r"\d+ of \d+ elements are wrong"

# The fault, cases that catch it, and what one of them must say.
CAUGHT = [
    # Numbers
    ("swaps-nibbles", "matmul/q4_0/packed/shape/m1-n48-k64/*", WRONG),
    ("rounds-ties-away", "cast/f32-bf16/edges", WRONG),
    ("flushes-subnormals", "cast/f32-f16/edges", WRONG),
    ("saturates-f16", "cast/f32-f16/edges", WRONG),
    ("fnuz-as-fn", "known/fn_and_fnuz", WRONG),
    ("ignores-the-group-index", "dequantize/u4_act_order/weights/dense/16x512/*", WRONG),
    ("ignores-zero-points", "dequantize/u4_g128_zero/weights/dense/16x512/*", WRONG),
    ("one-scale-rule", "known/scale_rules", WRONG),
    ("wrong-scale", "quantize/mxfp4/floor/shape/*/77/*", r"1 of 3 elements are wrong in the output's plane 0"),
    ("wrong-sign", "quantize/mxfp4/floor/shape/*/77/*", r"first \[3\]: got .+ \(0x.\), wanted .+, from "),
    ("wrong-value", UNARY, r"1 of 1043 elements are wrong \(0 not finite\)\nfirst \[0,1\]: got 0, wanted"),
    ("approximates-gelu", "unary/gelu/plain/f32-*", WRONG),
    ("fixed-epsilon", "rms_norm/!(size)/f32-f32-f32/*", WRONG),
    ("ignores-yarn", "rope/halves/yarn/*", WRONG),
    ("rounds-more-than-allowed", "matmul/q4_0/packed/uneven-rows/m5", WRONG),
    ("sums-in-f16", "matmul/q4_0/packed/f16-overflow/m1-k32", r"\(16 not finite\)"),
    ("ignores-causality", "attention/f16-f16/mask/*-t19-s130/causal", WRONG),
    ("ignores-sinks", "attention/f16-f16/*/*-t19-s130/unmasked-sinks", WRONG),
    ("ignores-the-soft-cap", "attention/f16-f16/*cap*/*", WRONG),
    ("masked-rows-give-nan", "attention/f16-f16/no-keys/*", "got nan"),
    ("window-one-too-wide", "paged_attention/window/*/decode/*/causal-w20*", WRONG),
    ("ignores-the-value-scale", "paged_attention/cache/e4m3-scaled/*/decode/*", WRONG),
    ("lse-in-base-2", "paged_attention/head/f16/*/decode/*-d64-e64/*", WRONG),
    ("scans-inclusively", "reduce/sum/type/f32-f32/5x37/*", WRONG),
    # Shapes and memory
    ("drops-the-last-columns", "matmul/q4_0/packed/shape/m1-n7-k256/*", "poison: not written"),
    ("drops-the-last-block", "matmul/q4_0/packed/shape/m1-n32-k14336/*", WRONG),
    ("drops-the-last-key", "attention/f16-f16/length/*-t2-s5000/unmasked", WRONG),
    ("ignores-strides", "copy/f32-f32/same/3x5x67/padded-*", WRONG),
    ("pads-with-zeros", "view/fill/f32", WRONG),
    ("does-nothing", UNARY, "poison: not written"),
    ("writes-past-the-end", UNARY, "byte 4172 from the first element, OUTSIDE the operand"),
    ("writes-before-the-start", UNARY, "byte -1 from the first element, OUTSIDE the operand"),
    ("writes-the-next-nibble", "quantize/mxfp4/floor/shape/*/77/*", "byte 38 from the first element, OUTSIDE"),
    ("changes-its-input", UNARY, "memory that no op should have changed"),
    ("fills-whole-words", "buffer/device/transfers", "memory that no op should have changed"),
    ("packing-grows", "packing/q4_0/sizes", "bytes pack to"),
    ("packs-from-even-bytes", "packing/q4_0/pieces/48x768", "memory that no op should have changed"),
    # Plans
    ("keeps-the-first-slots", "plan/any-op/slots_*", WRONG),
    ("keeps-the-first-variables", "plan/any-op/slots_*", "OUTSIDE the operand"),
    ("reads-a-run-late", "plan/any-op/arguments_*", "poison: not written"),
    ("asks-too-little-scratch", "matmul/host-scratch", "scratch"),
    # Queues and faults
    ("event-fires-early", "event/fires_after_earlier_work", "had not finished after event_wait"),
    ("stream-ignores-events", "event/orders_two_streams", "had not finished after stream_wait_event"),
    ("wait-returns-early", "stream/wait_and_poll_*", "had not finished after stream_wait"),
    ("poll-returns-early", "stream/wait_and_poll_*", "had not finished after stream_poll"),
    ("destroy-does-not-wait", "stream/destroy_waits", "had not finished after stream_destroy"),
    ("times-in-milliseconds", "event/elapsed_*", "wanted from 0.02"),
    ("loses-faults", "gather/padding-and-bad-index/f32-*", "not reported for a bad index"),
    ("faults-on-padding", "gather/padding/f32-*", "reported though no index is bad"),
    ("returns-its-own-fault", "stream/submit_returns_*", "gave INDEX .*, wanted OK"),
    # Leaks
    ("leaks-buffers", "leaks/buffers", r"each round leaks \d{7} bytes"),
    ("leaks-events", "leaks/events", "each round leaks .* bytes of the heap"),
    ("leaks-plans", "leaks/plans", "each round leaks .* bytes of the heap"),
    ("leaks-a-file", "leaks/devices", "each round leaks 1 open files"),
    # Crashes
    ("crashes", UNARY, "^Segmentation fault"),
    ("exits", UNARY, "^the process exited with status 0"),
    ("hangs", UNARY, "^timed out after 1 s"),
    ("loses-the-device", UNARY, "gave DEVICE"),
    ("aborts-when-full", "buffer/full_device", "^Aborted"),
    # The contract
    ("null-function", "table/is_complete", r"the function at byte \d+ is NULL"),
    ("bad-name", "table/is_complete", "a character that is not allowed"),
    ("refuses-later-hosts", "table/entry_takes_*", "gave VERSION"),
    ("takes-any-major-version", "table/entry_refuses_*", "did not give TM_ERROR_VERSION"),
    ("ignores-unknown-fields", "struct/tm_buffer_desc/*", "gave OK .*, wanted UNSUPPORTED"),
    ("ignores-unknown-flags", "struct/unknown_flags_*", "gave OK .*, wanted UNSUPPORTED"),
    ("reads-past-the-size", "struct/tm_buffer_desc/older", "gave UNSUPPORTED .*, wanted OK"),
    ("fills-past-the-size", "struct/tm_device_info/filling", "byte 8 was written"),
    ("takes-bad-ranges", "buffer/device/bad-ranges", "gave OK .*, wanted INVALID"),
    ("takes-invalid-ops", "invalid/any-op/writes-*", "gave OK .*, wanted INVALID"),
    ("claims-everything", "invalid/any-op/another-code", "gave OK .*, wanted UNSUPPORTED"),
    ("prints", "table/prints_nothing", "it printed: opened"),
    ("no-message", "table/unknown_names_*", "with no message"),
    ("one-message-for-all-threads", "threads/each_has_*", "became"),
]

# These belong to no case.
RUN_FAILS = [
    ("short-table", r"its table has major version 1 and \d+ bytes, where 1 and \d+ are needed"),
    ("crashes-at-load", "while loading the backend: Segmentation fault"),
    ("crashes-at-open", "while opening the device: Segmentation fault"),
    ("crashes-at-close", "while closing the device at exit: Segmentation fault"),
    ("declines-everything", "every case was skipped"),
]

# test_reports.py uses it to reach no level.
USED_ELSEWHERE = {"claims-only-unary"}


@pytest.mark.parametrize(("fault", "cases", "message"), CAUGHT, ids=[row[0] for row in CAUGHT])
def test_a_case_catches(fault, cases, message):
    found = report(BROKEN, "--filter", cases, *["--timeout=1"] * (fault == "hangs"), fault=fault)
    messages = [case["message"] for case in failures(found)]
    assert any(re.search(message, said) for said in messages), messages
    assert not found["conforms"]


@pytest.mark.parametrize(("fault", "message"), RUN_FAILS, ids=[row[0] for row in RUN_FAILS])
def test_the_run_fails(fault, message):
    found = report(BROKEN, "--filter", UNARY, fault=fault)
    assert re.search(message, found["error"])
    assert not found.get("conforms")


def test_without_a_fault_the_same_cases_pass():
    found = report(BROKEN, "--filter", "@(" + "|".join(row[1] for row in CAUGHT) + ")")
    assert (failures(found), found["skipped"], found["conforms"]) == ([], 0, True)


@pytest.mark.parametrize(
    "fault", ["keeps-the-first-slots", "leaks-plans", "takes-invalid-ops", "reads-past-the-size"]
)
def test_a_backend_with_one_op_does_not_escape(fault):
    cases = next(row[1] for row in CAUGHT if row[0] == fault)
    assert report(BROKEN, "--filter", cases, good=TEMPLATE)["conforms"]
    assert failures(report(BROKEN, "--filter", cases, good=TEMPLATE, fault=fault))


def test_every_fault_is_tried():
    source = "".join(path.read_text() for path in (ROOT / "tests/authors/broken").glob("*.c"))
    assert (
        set(re.findall(r'fault\("(.+?)"\)', source)) == {row[0] for row in CAUGHT + RUN_FAILS} | USED_ELSEWHERE
    )
