"""Public statements from many banks, and the figures that each should give."""

import csv
from pathlib import Path

import pytest
from holds.reconciliation.formats import read_file

SAMPLES = Path(__file__).resolve().parents[3] / "shared" / "samples" / "camt053"


@pytest.mark.skipif(not SAMPLES.exists(), reason="the public samples are not here")
def test_every_sample_gives_its_figures():
    rows = list(csv.DictReader((SAMPLES / "expected.tsv").read_text().splitlines(), delimiter="\t"))
    assert rows
    columns = {
        "currency": "currency",
        "opening": "opening_minor",
        "closing": "closing_minor",
        "net": "booked_sum_minor",
    }
    for row in rows:
        statements = read_file((SAMPLES / row["file"]).read_bytes()).statements
        assert sum(len(each.entries) for each in statements) == int(row["booked_entries"]), row["file"]
        for field, column in columns.items():
            found = ";".join(str(getattr(each, field)).replace("None", "NA") for each in statements)
            assert found == row[column], (row["file"], field)
