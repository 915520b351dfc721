"""Finishes reading the repository in the current folder, after a question ran out of time."""

import os
from pathlib import Path

from khipumaq.config import load_settings
from khipumaq.knowledge.asker import Checkout
from khipumaq.knowledge.repository import Repository

if __name__ == "__main__":
    Repository(Checkout.at(Path.cwd(), load_settings(os.environ))).finish()
