import re
import stat
import subprocess
import sys
from urllib.error import HTTPError
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import pytest

import textloc
from textloc.server import open_server
from textloc.server.access_control import SECRET_FILE_NAME, AccessPolicy
from textloc.server.app import create_app


@pytest.mark.parametrize("address", ["127.0.0.1", "0.0.0.0"])
def test_every_route_requires_token(sign_result, address):
    access = AccessPolicy.from_address(address, address, 80, "out")
    app = create_app(sign_result, access)
    client, urls = app.test_client(), [f"{rule}?image=cafe.png" for rule in app.url_map.iter_rules()]
    for url in *urls, "/?token=wröng", "/?token=", f"/?token={access.challenge}":
        response = client.get(url)
        assert response.status_code == 403
        assert access.token not in response.text + str(response.headers)
    assert client.get(f"/?q=bread&token={access.token}").location == "/?q=bread"
    assert {client.get(url).status_code for url in urls} == {200}


def test_foreign_host_is_rejected_on_loopback(sign_result):
    access = AccessPolicy.from_address("127.0.0.1", "127.0.0.1", 80, "out")
    client, url = create_app(sign_result, access).test_client(), f"/original?image=cafe.png&token={access.token}"
    hosts = {"localhost:9": 200, "[::1]:9": 200, "127.0.0.1": 200, "photos.example": 403, "localhost.example:9": 403}
    assert {host: client.get(url, headers={"Host": host}).status_code for host in hosts} == hosts


def test_reconnect_key_is_private_and_specific_to_one_loopback_server(config_directory):
    first, restarted, other_result, other_port = (
        AccessPolicy.from_address("localhost", "127.0.0.1", port, result)
        for port, result in ((80, "a"), (80, "a"), (80, "b"), (81, "a"))
    )
    assert first.reconnect_key == restarted.reconnect_key and first.token != restarted.token
    assert len({first.reconnect_key, other_result.reconnect_key, other_port.reconnect_key}) == 3
    assert not AccessPolicy.from_address("0.0.0.0", "0.0.0.0", 80, "a").reconnect_key
    (secret_file,) = config_directory.rglob(SECRET_FILE_NAME)
    assert stat.S_IMODE(secret_file.stat().st_mode) == 0o600


def test_command_prints_url_with_token_and_reports_busy_port(sign_result):
    command = [sys.executable, "-m", "textloc", "serve", sign_result, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            origin, port = re.fullmatch(r"(http://127.0.0.1:(\d+)/)\?token=\w{48}", url).groups()
            opener = build_opener(ProxyHandler({}), HTTPCookieProcessor())
            with pytest.raises(HTTPError, match="403") as rejection:
                opener.open(f"{origin}original?image=cafe.png")
            rejection.value.close()
            assert "7 images" in opener.open(url).read().decode()
            with pytest.raises(textloc.TextlocError, match="--port"):
                open_server(sign_result, "127.0.0.1", int(port))
        finally:
            process.terminate()
