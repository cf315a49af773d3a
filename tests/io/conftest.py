import subprocess
import sys

import pytest

from tests.io.pixels import ONE_BAND
from tests.scenery import UTM, write_raster

# In a process of its own, as GDAL can hold the interpreter's lock while it waits for an answer.
SERVER = """
import http.server, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def log_request(self, *_):
        with open(sys.argv[1], "a") as file:
            print(self.requestline, file=file)
server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
"""


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    requests = tmp_path_factory.mktemp("server") / "requests"
    command = [sys.executable, "-c", SERVER, requests]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        yield int(process.stdout.readline()), requests
        process.terminate()


@pytest.fixture
def url(server, tmp_path, monkeypatch):
    """An address on loopback, which the test must not cause a request to."""
    port, requests = server
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    requests.write_text("")
    write_raster(tmp_path / "a.tif", ONE_BAND, **UTM)
    yield f"http://127.0.0.1:{port}/{tmp_path.name}"  # GDAL remembers addresses that failed
    assert requests.read_text() == ""
