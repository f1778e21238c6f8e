from datetime import datetime

import pytest
from holds.settlement.calendar import due_before


@pytest.mark.parametrize(
    ("now", "currency", "delay", "cutoff", "zone", "due"),
    [
        ("2024-07-06T10:00Z", "EUR", 0, None, None, "2024-07-06T10:00Z"),
        ("2024-07-06T10:00Z", "EUR", 0, "17:00", None, "2024-07-05T17:00Z"),
        ("2024-07-06T17:00Z", "EUR", 0, "17:00", None, "2024-07-06T17:00Z"),
        # Friday's sales wait for Monday, and so do the weekend's.
        ("2024-07-07T10:00Z", "EUR", 1, None, None, "2024-07-05T00:00Z"),
        ("2024-07-08T00:00Z", "EUR", 1, None, None, "2024-07-08T00:00Z"),
        ("2024-07-08T10:00Z", "EUR", 2, None, None, "2024-07-05T00:00Z"),
        # The Fourth of July closes American banks alone, and the August holiday English ones.
        ("2024-07-04T10:00Z", "EUR", 1, None, None, "2024-07-04T00:00Z"),
        ("2024-07-04T10:00Z", "USD", 1, None, "America/New_York", "2024-07-03T04:00Z"),
        ("2024-08-26T10:00Z", "GBP", 1, None, None, "2024-08-23T00:00Z"),
        ("2024-07-02T10:00Z", "XOF", 1, None, None, "2024-07-02T00:00Z"),
        # It is already Tuesday in Tokyo.
        ("2024-07-01T16:00Z", "JPY", 1, "15:00", "Asia/Tokyo", "2024-07-01T06:00Z"),
        # The clocks went back that night.
        ("2024-10-27T18:00Z", "EUR", 0, "17:00", "Europe/Berlin", "2024-10-27T16:00Z"),
    ],
)
def test_what_is_due(now, currency, delay, cutoff, zone, due):
    assert due_before(datetime.fromisoformat(now), currency, delay, cutoff, zone) == datetime.fromisoformat(
        due
    )
