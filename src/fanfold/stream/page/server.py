"""The page's HTTP server. It only reads, and takes nothing from a request but its path."""

from __future__ import annotations

import functools
import ipaddress
import json
import socket
import socketserver
import threading
from collections.abc import Callable, Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib import resources
from typing import Any
from urllib.parse import urlsplit

from fanfold.errors import InputError, ServerError
from fanfold.stream.graph import Graph
from fanfold.stream.metrics import Metrics
from fanfold.stream.page import prometheus
from fanfold.stream.page.history import SAMPLE_SECONDS, History

_FILES = {
    "/": ("index.html", "text/html; charset=utf-8"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}
_POLL_SECONDS = 0.05


class Page:
    """`address` is a port on loopback, 0 for any that is free, or "host:port"."""

    def __init__(
        self, graph: Graph, metrics: Callable[[], Mapping[str, Metrics]], address: int | str
    ) -> None:
        self._name, self._metrics, self._history = graph.name, metrics, History(graph)
        self._closed = threading.Event()
        host, port = parsed_address(address)
        try:
            self._server = (_Server6 if ":" in host else _Server)(
                (host, port), functools.partial(_Handler, self)
            )
        except OSError as error:
            raise ServerError(f"cannot serve the page at {host}:{port}: {error.strerror}.") from None
        self.is_private = ipaddress.ip_address(str(self._server.server_address[0])).is_loopback
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._server.server_address[1]}/"
        for loop in functools.partial(self._server.serve_forever, _POLL_SECONDS), self._sample:
            threading.Thread(target=loop, name="fanfold page", daemon=True).start()

    def close(self) -> None:
        if not self._closed.is_set():
            self._closed.set()
            self._server.shutdown()
            self._server.server_close()

    def content(self, path: str) -> tuple[bytes, str] | None:
        if path == "/metrics":
            return prometheus.exposition(self._name, self._metrics()).encode(), prometheus.CONTENT_TYPE
        if path == "/status.json":
            return json.dumps(self._history.status()).encode(), "application/json"
        if path in _FILES:
            name, kind = _FILES[path]
            return resources.files(__package__).joinpath(name).read_bytes(), kind
        return None

    def _sample(self) -> None:
        while not self._closed.wait(SAMPLE_SECONDS):
            self._history.sample(self._metrics())


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A browser that goes away in mid-answer is not worth a traceback."""


class _Server6(_Server):
    address_family = socket.AF_INET6


class _Handler(BaseHTTPRequestHandler):
    timeout = 10

    def __init__(self, page: Page, *arguments: Any) -> None:
        self._page = page
        super().__init__(*arguments)

    def do_GET(self) -> None:
        # Another site's script can reach loopback by pointing its own name there.
        if self._page.is_private and not _is_local(self.headers.get("Host", "localhost")):
            return self.send_error(HTTPStatus.FORBIDDEN, "This page answers only to localhost")
        if (content := self._page.content(urlsplit(self.path).path)) is None:
            return self.send_error(HTTPStatus.NOT_FOUND)
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", content[1])
        self.send_header("Content-Length", str(len(content[0])))
        self.send_header("Content-Security-Policy", "default-src 'self'; img-src data:")
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        self.wfile.write(content[0])

    def log_message(self, format: str, *arguments: Any) -> None:
        pass


def parsed_address(address: int | str) -> tuple[str, int]:
    host, _, port = str(address).rpartition(":")
    if not (port.isascii() and port.isdigit() and int(port) < 1 << 16):
        raise InputError(f'the page is at a port, such as 8080, or at "host:port", not {address!r}.')
    return host.strip("[]") or "127.0.0.1", int(port)


def _is_local(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
