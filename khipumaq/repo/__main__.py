"""Finishes reading the repository in the current folder, after a question ran out of time."""

import os
from pathlib import Path

from khipumaq.clients.table import load_settings
from khipumaq.repo.checkout import Checkout
from khipumaq.repo.repository import Repository

if __name__ == "__main__":
    Repository(Checkout.at(Path.cwd(), load_settings(os.environ))).finish()
