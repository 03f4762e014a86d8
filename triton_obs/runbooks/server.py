"""Serves the runbooks under any path prefix, since an Ingress may or may not strip its own."""

import socket
import socketserver
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qsl, quote, unquote

from triton_obs.errors import UserError
from triton_obs.runbooks import INDEX, pages
from triton_obs.runbooks.blanks import BLANKS
from triton_obs.runbooks.render import CONTENT_POLICY, render
from triton_obs.series.alerts import PREFIX

_LONGEST_VALUE = 255


class RunbookServer(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, host: str, port: int) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except OSError as error:
            raise UserError(
                f"Cannot listen on {host}:{port}: {error.strerror}. Choose another address with --listen."
            ) from error


class _Handler(BaseHTTPRequestHandler):
    timeout = 10  # seconds; an idle connection holds a thread

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        last = unquote(path.rstrip("/").rpartition("/")[2])
        name = last.removesuffix(".md")
        values = {
            key: value.strip()
            for key, value in parse_qsl(query)
            if key in BLANKS and value.isprintable() and 0 < len(value.strip()) <= _LONGEST_VALUE
        }
        if name in pages():
            self._send(HTTPStatus.OK, render(name, values))
        elif name == "healthz":
            self._send(HTTPStatus.OK, "ok\n")
        elif name.startswith(PREFIX) or "." in last:
            notice = f"There is no runbook named {name[:_LONGEST_VALUE]}."
            self._send(HTTPStatus.NOT_FOUND, render(INDEX, values, notice))
        elif path.endswith("/"):
            self._send(HTTPStatus.OK, render(INDEX, values))
        else:
            # The prefix itself. Relative links work only from under it.
            self._send(HTTPStatus.FOUND, "", location=f"./{quote(last, safe='')}/")

    do_HEAD = do_GET

    def _send(self, status: HTTPStatus, page: str, location: str = "") -> None:
        body = page.encode()
        self.send_response(status)
        if location:
            self.send_header("Location", location)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Content-Security-Policy", CONTENT_POLICY)
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Nearly every request is a health check."""
