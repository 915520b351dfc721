"""Three people on five machines, and what a member can do to the database without khipumaq."""

from khipumaq.clients.table import load_settings
from tests.arangodb.conftest import Api
from tests.support.fleet import holds


class Member:
    """Plain HTTP with one machine's login."""

    def __init__(self, fleet, machine):
        login = load_settings(machine.env).database()
        self.api = Api(login.port, login.user, login.passwords[0], fleet.name)
        self._root = Api(login.port, "root", fleet.password, fleet.name)

    def sources(self, kind="collection"):
        """Every name that there is, as the administrator sees them."""
        return [each["name"] for each in self._root.ok("GET", f"/_api/{kind}")["result"]]

    def documents(self):
        """All that it can read, from a collection or through a view."""
        names = self.sources() + self.sources("view")
        answers = (self.api.cursor("FOR d IN @@c RETURN d", {"@c": name}) for name in names)
        return [document for answer in answers for document in answer.body.get("result", ())]

    def can_read(self, word):
        return holds(self.documents(), word)

    def writable(self):
        """The collections in which it can add, change or remove a document."""

        def is_allowed(name):
            attempts = (
                self.api.cursor("FOR d IN [] INSERT d INTO @@c", {"@c": name}),
                self.api.send("PUT", f"/_api/document/{name}", []),
                self.api.send("DELETE", f"/_api/document/{name}", []),
            )
            return any(answer.status != 403 for answer in attempts)

        return set(filter(is_allowed, self.sources()))


def share(machine, projects, since=""):
    """Set what a machine shares, and sweep."""
    kept = machine.config.read_text().partition("[sources]")[0]
    machine.config.write_text(f"{kept}[sources]\nshare = {projects}\nshare_since = {since}\n")
    return machine.sweep()


class Team:
    """Bob and Cy each have an account on `server`."""

    def __init__(self, fleet):
        self.fleet = fleet
        self.laptop, self.desk = (fleet.join(host, person="Ada") for host in ("laptop", "desk"))
        self.bobs, self.bob = fleet.join("bobs", person="Bob"), fleet.join("server", "bob", "Bob")
        self.cy = fleet.join("server", "cy", "Cy")
        self.machines = [self.laptop, self.desk, self.bobs, self.bob, self.cy]

    def raw(self, machine):
        return Member(self.fleet, machine)

    def sweep(self):
        for machine in self.machines:
            machine.sweep()
