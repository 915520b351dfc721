"""A machine with a past, perhaps a fleet, and the reference that trials are held to."""

import random
import shutil
import socket
from contextlib import ExitStack, contextmanager
from datetime import timedelta

from tests.arangodb import Server
from tests.faults import judge
from tests.faults.process import Process, ending_of
from tests.support.fleet import Fleet, Machine, made_up_password
from tests.support.transcripts import START, Claude, Codex, fixing

_WORDS = "cache lock queue schema retry socket index token parser deploy branch worker"


class Lab(ExitStack):
    def __init__(self, folder, seed):
        super().__init__()
        self.folder, self.random = folder, random.Random(seed)
        # Under the name that a hook's own processes will find.
        self.machine = Machine(folder / "machine", socket.gethostname())
        self.local = self.machine.path / ".local"
        self.fleet = None
        self.replies = self._sessions = 0
        self._local_reference = self._fleet_reference = self._database = None

    def start_fleet(self):
        password = made_up_password()
        server = self.enter_context(Server(password, view_lag=0))
        self.fleet = Fleet(server.url, password, self.folder, server)
        return self.fleet

    def join_fleet(self):
        self.machine = self.start_fleet().init().join(self.machine.host, "machine")

    def session(self, turns=2):
        self._sessions += 1
        client = Codex if self._sessions % 3 == 0 else Claude
        session = client(f"/srv/p{self._sessions % 2}", START + timedelta(hours=self._sessions))
        for _ in range(turns):
            self.add_turn(session)
        return session

    def add_turn(self, session):
        self.replies += 1
        text = " ".join(self.random.choices(_WORDS.split(), k=200))
        session.user(f"Question {self.replies}").bash("cat notes", text)
        if self.replies % 4 == 1:
            fixing(session, f"module{self.replies}")
        return session.reply(f"The {judge.WORD} answers {self.replies}.")

    def live_a_while(self):
        """Store a session that is nowhere else, and one in mid-turn that then goes on."""
        gone, going_on = self.session(1), self.session(1).user("And then?").bash("ls")
        self.machine.save(gone, going_on)
        self.machine.sweep()
        (self.machine.path / gone.name).unlink()
        self.machine.save(self.add_turn(going_on.reply("Nothing.")))

    def write_sessions(self, count):
        sessions = [self.session() for _ in range(count)]
        self.machine.save(*sessions)
        return sessions

    def keep_start(self):
        self.local.mkdir(exist_ok=True)
        shutil.copytree(self.local, self.folder / "start", symlinks=True)
        if self.fleet and self.fleet.name in self.fleet.server.databases:
            self._database = self.fleet.server.snapshot(self.fleet.name)

    def reset(self):
        # Not the folder itself, on which a disk may be mounted.
        for path in self.local.iterdir():
            shutil.rmtree(path)
        shutil.copytree(self.folder / "start", self.local, symlinks=True, dirs_exist_ok=True)
        if self._database:
            self.fleet.server.restore(self.fleet.name, self._database)
            self.fleet.server.requests.clear()

    def rehearse(self, work, *setups):
        """Do the work without a fault. Returns the processor time that it took."""
        process = Process(self.machine, work, *setups).go()
        outcome = ending_of(process)
        assert outcome.code == 0, outcome
        return process.seconds

    def take_reference(self):
        self._local_reference = judge.local_contents(self.machine)
        assert self._local_reference["index"].total() == self.replies
        if self.fleet:
            self.machine.run("fleet", "push")
            self._fleet_reference = judge.fleet_contents(self.fleet)
            judge.compare("the reference", self._local_reference, self._fleet_reference)

    def judge(self):
        judge.check(self.machine)
        judge.compare("the store", judge.local_contents(self.machine), self._local_reference)
        if self.fleet:
            judge.compare("the fleet", judge.fleet_contents(self.fleet), self._fleet_reference)

    def recover(self, *commands):
        """`check` passes on what the fault left, and repeating the work completes it."""
        judge.check(self.machine, "--local")
        for command in commands:
            self.machine.run(*command)
        self.judge()

    def spread(self, count):
        """Random fractions, one from each equal part of the whole."""
        return [(part + self.random.random()) / count for part in range(count)]


@contextmanager
def trial(description):
    try:
        yield
    except Exception as error:
        error.add_note(f"The trial: {description}")
        raise
