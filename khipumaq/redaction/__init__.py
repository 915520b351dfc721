"""Replaces secrets with `[redacted:kind]` before anything is written."""

from khipumaq.redaction.known import remember
from khipumaq.redaction.redactor import Redactor

__all__ = ["Redactor", "remember"]
