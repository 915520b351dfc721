"""Regular expressions that cost nothing until they are used."""

import re
from typing import Any, AnyStr, cast


class _Deferred:
    def __init__(self, source: Any, flags: int) -> None:
        self._arguments = source, flags

    def __getattr__(self, name: str) -> object:
        # Kept as an attribute, so that this runs only the first time.
        setattr(self, name, getattr(re.compile(*self._arguments), name))
        return self.__dict__[name]


def regex(source: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """For a module's constant. Compiling them all on import would take a fifth of a search.

    Call its methods: the functions of `re` do not take it.
    """
    return cast("re.Pattern[AnyStr]", _Deferred(source, flags))
