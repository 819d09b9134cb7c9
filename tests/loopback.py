"""Ports and threads for the servers that tests start."""

import socket
import threading
from contextlib import contextmanager


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def answering(server):
    """Run a `socketserver` in a thread while the block runs."""
    (thread := threading.Thread(target=server.serve_forever, args=(0.02,))).start()
    try:
        yield
    finally:
        server.shutdown()
        thread.join()
        server.server_close()
