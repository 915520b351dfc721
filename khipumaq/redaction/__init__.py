"""Replaces secrets with `[redacted:kind]` before anything is written."""

from khipumaq.redaction.known import remember
from khipumaq.redaction.redactor import Redactor
from khipumaq.redaction.spans import compile_bytes as compile_trigger

__all__ = ["Redactor", "compile_trigger", "remember"]
