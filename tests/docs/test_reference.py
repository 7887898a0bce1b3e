"""The manual's reference pages name all that the headers have, and its links lead somewhere."""

import re

from project import ROOT

ABI = "".join(path.read_text() for path in (ROOT / "abi/tm/abi").glob("*.h"))


def quoted_in(page):
    return set(re.findall(r"`(\w+)`", (ROOT / "docs" / page).read_text()))


def test_every_op_has_a_row():
    rows = re.findall(r"^\| `(\w+)` \| .* -> ", (ROOT / "docs/ops.md").read_text(), re.MULTILINE)
    assert sorted(rows) == sorted(re.findall(r"TM_OP_(\w+) = \d+,", ABI))


def test_every_function_of_an_op_is_named():
    functions = set(re.findall(r"TM_(?:UNARY|BINARY|REDUCE|COMPARE)_(\w+) = \d", ABI))
    assert "GELU" in functions and functions <= quoted_in("ops.md")


def test_every_call_of_the_table_is_named():
    calls = set(re.findall(r"\(\*(\w+)\)\(", (ROOT / "abi/tm/abi/backend.h").read_text())) - {
        "tm_backend_entry_v1_fn"
    }
    assert "submit" in calls and calls <= quoted_in("abi.md")


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_to_a_section_finds_it():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    links = [
        (page, *link) for page in pages for link in re.findall(r"\]\(([\w./-]*)#(.*?)\)", page.read_text())
    ]
    assert links
    for page, name, anchor in links:
        assert anchor in anchors_of(page.parent / name if name else page), f"{page.name}: {name}#{anchor}"
