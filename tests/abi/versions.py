"""The versions of the headers that the tests use: the frozen ones, and a made-up later one."""

import re
import shutil

from surface import BASELINES, HEADERS, header_files

FROZEN = sorted(BASELINES.glob("*.*"), key=lambda folder: [int(part) for part in folder.name.split(".")])


def edited(original, folder, *edits):
    """A copy of the headers, with each (pattern, replacement) applied wherever it matches."""
    shutil.copytree(original / "tm", folder / "tm")
    for pattern, replacement in edits:
        count = 0
        for path in header_files(folder):
            text, made = re.subn(pattern, replacement, path.read_text(), flags=re.MULTILINE)
            path.write_text(text)
            count += made
        assert count, f"nothing matches {pattern}"
    return folder


NEXT_MINOR = (r"(?<=#define TM_ABI_MINOR )\d+", lambda number: str(int(number[0]) + 1))


def later_version(folder, original=HEADERS):
    """Every struct is longer, the table has another function, and there are a new op and a new status."""
    return edited(
        original,
        folder,
        NEXT_MINOR,
        (r"^} tm_(?!backend_v1)\w+;", r"    uint32_t later[2];\n\g<0>"),
        (r"^} tm_backend_v1;", r"    tm_status (*later)(tm_device *device);\n\g<0>"),
        (r"^    TM_OP_VENDOR_FIRST =", r"    TM_OP_LATER = 1000,\n\g<0>"),
        (r"^    TM_OK = 0,", r"\g<0>\n    TM_ERROR_LATER = 1000,"),
    )
