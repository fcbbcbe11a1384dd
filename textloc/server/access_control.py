"""Request authorization and security headers.

Every request needs a token, which is new at each start. On loopback, the token is the HMAC of a public, random
challenge under a key that persists between starts. An open page holds that key, so after a restart it computes the new
token by itself. It never sends the key, so a process that takes the port in between learns nothing that stays valid.
"""

import hmac
import re
import secrets
import socket
import tempfile
from ipaddress import ip_address
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode

import typer
from flask import redirect, request
from werkzeug.wrappers import Response

SECURITY_HEADERS = {
    "Cross-Origin-Resource-Policy": "same-origin",  # prevents other sites from embedding an image
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
SECRET_FILE_NAME = "serve-secret"


class AccessPolicy(NamedTuple):
    """Requires the token. On loopback, also requires a local host name, as a second defense against DNS rebinding."""

    host: str  # in URL form
    port: int
    token: str
    reconnect_key: str = ""  # empty except on loopback
    challenge: str = ""

    @classmethod
    def from_address(cls, host: str, address: str, port: int, result_location: str) -> "AccessPolicy":
        """Create the policy of a server for `result_location` whose `host` is bound to `address` and `port`."""
        ip = ip_address(address)
        host = (socket.gethostname() if ip.is_unspecified else f"[{host}]" if ":" in host else host).lower()
        if not ip.is_loopback:
            return cls(host, port, secrets.token_hex(24))
        key, challenge = _sign_message(_load_secret(), f"{address} {port} {result_location!a}"), secrets.token_hex(16)
        return cls(host, port, _sign_message(key, challenge), key, challenge)

    @property
    def url(self) -> str:
        return f"http://{self.host}:{self.port}/?token={self.token}"

    def authorize_request(self) -> Response | None:
        """Return a rejection, a redirect that sets the cookie, or None to let the request proceed."""
        host = re.sub(r":\d+$", "", request.headers.get("Host", "").lower())  # a tunnel may use another port
        if self.reconnect_key and host not in (self.host, "localhost", "127.0.0.1", "[::1]"):
            return Response(f"This server responds only at http://{self.host}:{self.port}/", 403, mimetype="text/plain")
        cookie_name = f"textloc-{self.port}"  # cookies are shared between the ports of a host
        request_token = request.args.get("token") or request.cookies.get(cookie_name, "")
        if not hmac.compare_digest(request_token.encode(), self.token.encode()):
            message = "Open the URL that `textloc serve` printed, including its token."
            return Response(message, 403, {"X-Token-Challenge": self.challenge}, mimetype="text/plain")
        if "token" not in request.args or request.path != "/":
            return None
        # Moving the token to a cookie keeps it out of URLs copied from the address bar.
        response = redirect("/?" + urlencode([pair for pair in request.args.items() if pair[0] != "token"]))
        response.set_cookie(cookie_name, self.token, httponly=True, samesite="Lax")
        return response


def _sign_message(key: str, message: str) -> str:
    """Return the first 192 bits of HMAC-SHA256 in hexadecimal, as serve.js computes it."""
    return hmac.digest(key.encode(), message.encode(), "sha256")[:24].hex()


def _load_secret() -> str:
    """Return the user's secret, creating its file if needed, or a temporary secret if the file is inaccessible."""
    path, new_secret = Path(typer.get_app_dir("textloc"), SECRET_FILE_NAME), secrets.token_hex(32)
    try:
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:  # mode 0600
                file.write(new_secret)
            Path(file.name).replace(path)
        return path.read_bytes().hex() or new_secret
    except OSError:
        return new_secret
