"""What can stand between two programs on loopback: a slow or dead link, and a reverse proxy."""

import http.client
import socket
import socketserver
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler


class _Listener(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, handler, target_port):
        super().__init__(("127.0.0.1", 0), handler)
        self.target = ("127.0.0.1", target_port)
        self.port = self.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.closed = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.closed.set()
        self.shutdown()
        self.server_close()


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        link = self.server
        self.is_dead = False
        with suppress(OSError), socket.create_connection(link.target) as target:
            threading.Thread(target=self._answer, args=[target], daemon=True).start()
            while data := self.request.recv(16384):
                if link.dies_at and link.dies_at in data:
                    link.dies_at = None
                    self.is_dead = True
                    link.died.set()
                    link.closed.wait()
                    return
                if link.bytes_per_second:
                    with link.wire:
                        time.sleep(len(data) / link.bytes_per_second)
                target.sendall(data)

    def _answer(self, target):
        with suppress(OSError):
            while (data := target.recv(65536)) and not self.is_dead:
                self.request.sendall(data)
            if not self.is_dead:
                self.request.shutdown(socket.SHUT_RDWR)


class Link(_Listener):
    """Relays TCP. The first connection to send `dies_at` goes silent there, with neither end told."""

    def __init__(self, target_port, bytes_per_second=None):
        super().__init__(_Relay, target_port)
        self.bytes_per_second = bytes_per_second
        self.wire = threading.Lock()
        self.dies_at = None
        self.died = threading.Event()


class _Forward(BaseHTTPRequestHandler):
    def do_POST(self):
        proxy = self.server
        size = int(self.headers.get("Content-Length", 0))
        if size > proxy.limit or (self.command == "POST" and self.path.endswith(proxy.blocked)):
            proxy.refusals += 1
            self._refuse(proxy.refusal)
            return
        upstream = http.client.HTTPConnection(*proxy.target)
        upstream.request(self.command, self.path, self.rfile.read(size), dict(self.headers))
        answer = upstream.getresponse()
        body = answer.read()
        upstream.close()
        if self.path == proxy.loses_answer_to:
            proxy.loses_answer_to = None
            return
        with suppress(ConnectionError):  # the client may have given up
            self._reply(answer.status, answer.getheader("Content-Type", ""), body)

    do_GET = do_DELETE = do_POST

    def _refuse(self, how):
        """The body is never read, so the sender finds the connection reset."""
        if how == "html":
            self._reply(413, "text/html", b"<h1>Request Entity Too Large</h1>")
        elif how == "json":
            self._reply(413, "application/json", b'{"message": "Payload too long"}')
        elif how == "stall":
            self.server.closed.wait()
        elif how != "hang up":
            self._reply(how, "text/html", b"<h1>Sorry</h1>")

    def _reply(self, status, content_type, body):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class Proxy(_Listener):
    """Refuses bodies over `limit`, and posts to `blocked` paths: in html or json, with a status, a stall or a hang up."""

    def __init__(self, target_port, limit=2**30, refusal="html"):
        super().__init__(_Forward, target_port)
        self.limit, self.refusal, self.refusals = limit, refusal, 0
        self.blocked = ()
        self.loses_answer_to = None
