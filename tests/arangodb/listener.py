"""A listening socket with a thread for each connection, all of which can be cut at once."""

import socket
import ssl
import threading
from contextlib import suppress


class Listener:
    def __init__(self, address, keyfile, serve):
        """`serve(connection, closed)` handles one connection; `closed` is an Event."""
        self._tls = None
        if keyfile:
            self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self._tls.load_cert_chain(keyfile)
        self._serve = serve
        self._closed = threading.Event()
        self._connections = set()
        self._socket = socket.create_server(address, backlog=128)
        self.port = self._socket.getsockname()[1]
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def _accept(self):
        while not self._closed.is_set():
            # Closing the listener ends a waiting accept with an error.
            with suppress(OSError):
                connection, _ = self._socket.accept()
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                if self._tls:
                    connection = self._tls.wrap_socket(
                        connection, server_side=True, do_handshake_on_connect=False
                    )
                self._connections.add(connection)
                threading.Thread(target=self._converse, args=[connection], daemon=True).start()

    def _converse(self, connection):
        with connection, suppress(OSError):
            if self._tls:
                connection.do_handshake()
            self._serve(connection, self._closed)
        self._connections.discard(connection)

    def close(self):
        self._closed.set()
        _cut(self._socket)
        self._acceptor.join()
        self._socket.close()
        for connection in list(self._connections):
            _cut(connection)


def _cut(connection):
    # SSLSocket.shutdown would drop the TLS state under the thread that is reading.
    with suppress(OSError):
        socket.socket.shutdown(connection, socket.SHUT_RDWR)
