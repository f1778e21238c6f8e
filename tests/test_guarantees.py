"""docs/guarantees.md names only tests that exist."""

import re
from pathlib import Path

from loadtests.faults.injuries import INJURIES

DOCS = Path(__file__).parents[1] / "docs"
PAGE = (DOCS / "guarantees.md").read_text()


def test_every_guarantee_names_a_test_that_exists():
    tables = re.findall(r"\| Guarantee \| Test \|\n.*\n((?:\|.*\n)+)", PAGE)
    assert tables
    for row in "".join(tables).splitlines():
        named = re.findall(r"\[`(\w+)`\]\((.+?)\)", row)
        assert named, row
        for name, file in named:
            assert f"def test_{name}(" in (DOCS / file).read_text(), row


def test_every_fault_is_described():
    assert re.findall(r"^\| `([a-z-]+)` \|", PAGE, re.MULTILINE) == list(INJURIES)
