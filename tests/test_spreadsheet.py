import csv
from datetime import date
from decimal import Decimal

import pytest
from holds.spreadsheet import csv_lines


def written(*cells):
    return next(csv.reader(["".join(csv_lines([cells]))]))


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "  =1", "\t=1", '"=1', "\uff1d1"])
def test_text_cannot_start_a_formula(text):
    assert written(text)[0].startswith("'")


def test_text_cannot_start_a_formula_where_cells_are_split_on_semicolons():
    assert written("shop;=1+1") == ["shop;'=1+1"]


def test_numbers_dates_and_plain_text_are_unchanged():
    cells = written(-5, Decimal("-0.50"), Decimal("1E+3"), date(2024, 7, 1), None, 'Café "A", B-2')
    assert cells == ["-5", "-0.50", "1000", "2024-07-01", "", 'Café "A", B-2']
