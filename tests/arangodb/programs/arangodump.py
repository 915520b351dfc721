"""Writes one database into files that are named and laid out like arangodump's."""

import gzip
import hashlib
import json
import os
from pathlib import Path

from tests.arangodb.programs import client
from tests.arangodb.programs.options import ProgramError, parse

_OPTIONS = client.OPTIONS | {
    "compress-output": True,
    "output-directory": "dump",
    "overwrite": False,
    "parallel-dump": True,
}


def main(arguments):
    options = parse(arguments, _OPTIONS)
    folder = Path(options["output-directory"])
    if folder.exists() and not options["overwrite"]:
        raise ProgramError(f"output directory '{folder}' already exists. use \"--overwrite true\"")
    folder.mkdir(exist_ok=True)
    server = client.Client(options)
    collections = _collections(server, options["collection"] or server.names("collection"))
    if options["include-system-collections"] and not options["collection"]:
        collections.append(_analyzers(server))
    (folder / "dump.json").write_text(json.dumps({"database": server.database}))
    (folder / "ENCRYPTION").write_text("none")
    for structure, documents in collections:
        _write_collection(folder, structure, documents, options["compress-output"])
    for name in server.names("view"):
        view = server.send("GET", f"view/{name}/properties")
        del view["error"], view["code"]
        (folder / f"{name}.view.json").write_text(json.dumps(view))
    print(f"Processed {len(collections)} collection(s) from database '{server.database}'")


def _collections(server, names):
    # One query reads them all, so that the dump shows one moment.
    subqueries = ", ".join(f"(FOR d IN `{name}` RETURN d)" for name in names)
    (contents,) = server.send("POST", "cursor", {"query": f"RETURN [{subqueries}]"})["result"]
    return [(_structure(server, name), contents[place]) for place, name in enumerate(names)]


def _structure(server, name):
    properties = server.send("GET", f"collection/{name}/properties")
    indexes = server.send("GET", f"index?collection={name}")["indexes"]
    return {
        "parameters": {"name": name, "waitForSync": properties["waitForSync"]},
        "indexes": [index for index in indexes if index["type"] != "primary"],
    }


def _analyzers(server):
    prefix = f"{server.database}::"
    custom = [
        analyzer | {"name": analyzer["name"].removeprefix(prefix)}
        for analyzer in server.send("GET", "analyzer")["result"]
        if analyzer["name"].startswith(prefix)
    ]
    return {"parameters": {"name": client.ANALYZERS}, "indexes": []}, custom


def _write_collection(folder, structure, documents, compress):
    name = structure["parameters"]["name"]
    stem = f"{name}_{hashlib.md5(name.encode()).hexdigest()}"
    structure_stem = name if os.environ.get("STANDIN_CLUSTER") else stem
    (folder / f"{structure_stem}.structure.json").write_text(json.dumps(structure))
    data = "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in documents).encode()
    if compress:
        (folder / f"{stem}.data.json.gz").write_bytes(gzip.compress(data))
    else:
        (folder / f"{stem}.data.json").write_bytes(data)
