"""Questions to the record. The front ends ask them through `Memory`."""

from khipumaq.search.caller import TRUSTED, Caller
from khipumaq.search.filters import Criteria
from khipumaq.search.memory import Memory

__all__ = ["TRUSTED", "Caller", "Criteria", "Memory"]
