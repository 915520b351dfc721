"""What the clients' `wiring.py` modules share: editing another program's settings with care."""
