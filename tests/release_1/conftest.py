"""The pinned tests stay as they are, so the long ones get their mark here."""

import pytest

LONG = ("test_the_program_runs", "test_a_stored_report", "test_a_stored_identification")


def pytest_itemcollected(item):
    if item.name.startswith(LONG):
        item.add_marker(pytest.mark.slow)
