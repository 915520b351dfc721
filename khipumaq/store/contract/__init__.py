"""What every store must do. The test suite and `khipumaq fleet check` run these same points."""

from khipumaq.store.contract import finding, keeping
from khipumaq.store.contract.samples import POINTS, UnmetError, expect

__all__ = ["POINTS", "UnmetError", "expect", "finding", "keeping"]
