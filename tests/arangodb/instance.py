"""Everything that one server holds, behind one lock."""

import threading
import time

from tests.arangodb.database import Database
from tests.arangodb.users import SYSTEM, User


class Instance:
    def __init__(self, root_password, view_lag):
        self.lock = threading.Condition()
        self.databases = {SYSTEM: Database(SYSTEM)}
        self.users = {"root": User("root", root_password, grants={"*": "rw", "*/*": "rw"})}
        self.cursors = {}
        self.view_lag = view_lag
        # The long queries that wait while another is read. Nothing may be written meanwhile.
        self.readers = 0
        self.clock_offset = 0.0
        self.refuses_scans = True
        self.scans = []
        self.refuse = lambda collection, document: None
        self.disk_usage = {
            "bytesUsed": 366555,
            "bytesLimit": 100 * 2**30,
            "limitReached": False,
            "secondsUntilReadOnly": 315569520,
            "secondsUntilShutDown": 315569520,
            "status": "good",
        }

    def now(self):
        return time.time() + self.clock_offset

    def let_others_read(self):
        self.readers += 1
        self.lock.wait(0.0005)
        self.readers -= 1
        self.lock.notify_all()

    def pause(self, seconds):
        """Lets other requests run meanwhile. Stopping the server ends the pause."""
        self.lock.wait(max(seconds, 0))

    def revoke_everywhere(self, target):
        for user in self.users.values():
            user.revoke(target)
