"""Writes an archived session back where its client can resume it.

`restore.restore` does that, and `commands` spells what to paste into a shell.
"""
