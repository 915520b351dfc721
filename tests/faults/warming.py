"""Imported by the process that commands are forked from.

Loading modules and compiling patterns would be most of a short command's time, in which a kill
proves nothing.
"""

import gc
import pkgutil
from importlib import import_module

import khipumaq
from khipumaq.text import regex

_NOT_NEEDED = {"__main__", "mcp", "web", "semantic"}

for module in pkgutil.walk_packages(khipumaq.__path__, "khipumaq."):
    if _NOT_NEEDED.isdisjoint(module.name.split(".")):
        import_module(module.name)
deferred = type(regex(""))
for each in gc.get_objects():
    if type(each) is deferred:
        each.search  # noqa: B018
gc.freeze()
