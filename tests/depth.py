"""Spreads a large family of tests over CI and `make deep`."""

import pytest


def one_in(count, values):
    """CI takes one in `count` of these parameters, and `make deep` takes all."""
    return [
        pytest.param(
            *(value if isinstance(value, tuple) else (value,)),
            marks=pytest.mark.exhaustive if number % count else pytest.mark.slow,
        )
        for number, value in enumerate(values)
    ]
