"""A stand-in for the ArangoDB 3.12 server, written from its manual. See README.md."""

from tests.arangodb.server import Fault, Request, Server

__all__ = ["Fault", "Request", "Server"]
