from tests.support.workstation import home

__all__ = ["home"]
