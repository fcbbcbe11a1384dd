import socket
import threading
from collections.abc import Callable
from typing import NamedTuple

import pytest
from werkzeug.serving import make_server

from textloc.server.access_control import AccessPolicy
from textloc.server.app import create_app


class RunningServer(NamedTuple):
    url: str
    port: int
    stop: Callable[[], None]


@pytest.fixture(autouse=True)
def config_directory(tmp_path_factory, monkeypatch):
    """Keep the server's secret out of the user's configuration directory."""
    directory = tmp_path_factory.mktemp("config")
    for name in "XDG_CONFIG_HOME", "APPDATA":
        monkeypatch.setenv(name, str(directory))
    return directory


@pytest.fixture
def start_server():
    """Serve a result from a thread. Unlike waitress, werkzeug's server can be stopped and started again."""
    servers = []

    def start_server(output_directory, host="127.0.0.1", port=0):
        with socket.create_server((host, port)) as listener:
            port = listener.getsockname()[1]
            access = AccessPolicy.from_address(host, host, port, str(output_directory))
            server = make_server(host, port, create_app(output_directory, access), threaded=True, fd=listener.fileno())
        (thread := threading.Thread(target=server.serve_forever, args=[0.01])).start()

        def stop_server():
            server.shutdown()
            thread.join()

        servers.append(RunningServer(access.url, port, stop_server))
        return servers[-1]

    yield start_server
    for server in servers:
        server.stop()
