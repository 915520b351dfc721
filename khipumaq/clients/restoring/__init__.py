"""What the clients' `restore.py` modules share: a session's archived files, and writing them."""
