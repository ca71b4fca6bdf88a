"""Helpers that the tests share."""

from support import (
    cases_layers,  # noqa: F401
    cases_ssd,  # noqa: F401  (registers its cases)
)
