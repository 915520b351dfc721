"""Loads a dump made by the arangodump stand-in. What the dump does not name is left alone."""

import gzip
import hashlib
import json
from pathlib import Path

from tests.arangodb.programs import client
from tests.arangodb.programs.options import ProgramError, parse
from tests.arangodb.users import SYSTEM

_OPTIONS = client.OPTIONS | {
    "create-database": False,
    "force-same-database": False,
    "input-directory": "dump",
    "overwrite": True,
    # A single server ignores these.
    "number-of-shards": [],
    "replication-factor": [],
}


def main(arguments):
    options = parse(arguments, _OPTIONS)
    try:
        collections, views = _read_dump(Path(options["input-directory"]), options)
    except (ValueError, EOFError) as error:
        raise ProgramError(f"the dump is damaged: {error}") from None
    server = client.Client(options)
    if options["create-database"]:
        system = client.Client(options, SYSTEM)
        if server.database not in system.send("GET", "database")["result"]:
            system.send("POST", "database", {"name": server.database})
    existing = server.names("collection") + server.names("view")
    replaced = set(existing) & {*collections, *(view["name"] for view in views)}
    if replaced and not options["overwrite"]:
        raise ProgramError(f"'{min(replaced)}' exists, and --overwrite is false")
    for name, (structure, documents) in collections.items():
        if name == client.ANALYZERS:
            for analyzer in documents:
                server.send("POST", "analyzer", analyzer)
        else:
            _restore_collection(server, structure, documents, exists=name in replaced)
    for view in views:
        if view["name"] in replaced:
            server.send("DELETE", f"view/{view['name']}")
        server.send("POST", "view", view)
    print(f"Processed {len(collections)} collection(s) into database '{server.database}'")


def _read_dump(folder, options):
    source = json.loads((folder / "dump.json").read_text())["database"]
    if options["force-same-database"] and source != options["server.database"]:
        raise ProgramError(f"the dump is of database '{source}'")
    collections = {}
    for path in sorted(folder.glob("*.structure.json")):
        structure = json.loads(path.read_text())
        name = structure["parameters"]["name"]
        is_wanted = name in options["collection"] or not options["collection"]
        if is_wanted and (options["include-system-collections"] or not name.startswith("_")):
            collections[name] = structure, _read_documents(folder, name)
    views = [] if options["collection"] else sorted(folder.glob("*.view.json"))
    return collections, [json.loads(path.read_text()) for path in views]


def _read_documents(folder, name):
    """A missing data file is an empty collection, not an error."""
    stem = f"{name}_{hashlib.md5(name.encode()).hexdigest()}"
    documents = []
    for path in folder.glob(f"{stem}.data.json*"):
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        documents += map(json.loads, data.splitlines())
    return documents


def _restore_collection(server, structure, documents, exists):
    name = structure["parameters"]["name"]
    if exists:
        # Dropping it would revoke its grants, which a real restore keeps.
        server.send("PUT", f"collection/{name}/truncate")
        for index in server.send("GET", f"index?collection={name}")["indexes"][1:]:
            server.send("DELETE", f"index/{index['id']}")
    else:
        server.send("POST", "collection", structure["parameters"])
    for index in structure["indexes"]:
        server.send("POST", f"index?collection={name}", index)
    server.send("POST", f"document/{name}?isRestore=true&silent=true", documents)
