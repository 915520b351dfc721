"""A project's rules, decisions, commits, notes and claims: `Knowledge` reads, `Desk` writes."""

from khipumaq.knowledge.asker import Asker
from khipumaq.knowledge.questions import Knowledge
from khipumaq.knowledge.writing import Desk

__all__ = ["Asker", "Desk", "Knowledge"]
