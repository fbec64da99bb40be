"""An HTTPS host on loopback for client ID metadata documents, with a certificate made for the test."""

import ipaddress
import json
import ssl
import threading
import uuid
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

NAME = "app.test"
REDIRECT_URI = "http://127.0.0.1/callback"


def _write_certificate(path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, NAME)])
    names = x509.SubjectAlternativeName([x509.DNSName(NAME), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    day = timedelta(days=1)
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(names, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + private)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.headers["Host"], self.path))
        status, headers, body = self.server.answers[self.path]
        with suppress(OSError):  # The server under test hangs up on some answers.
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)
            while not body and not self.server.closing.wait(0.05):
                self.wfile.write(b" ")

    def log_message(self, *arguments):
        pass


class DocumentHost(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.certificate = folder / "certificate.pem"
        _write_certificate(self.certificate)
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(self.certificate)
        self.answers, self.requests, self.connections, self.closing = {}, [], 0, threading.Event()

    def get_request(self):
        connection, address = super().get_request()
        self.connections += 1
        return self._tls.wrap_socket(connection, server_side=True), address

    def publish(self, host="127.0.0.1", status=200, headers=None, body=None, **fields):
        """Returns the document's address. An empty `body` trickles for ever."""
        path = f"/{uuid.uuid4().hex}.json"
        url = f"https://{host}:{self.server_port}{path}"
        document = {"client_id": url, "client_name": "Desk <agent>", "redirect_uris": [REDIRECT_URI]} | fields
        self.answers[path] = status, headers or {}, json.dumps(document).encode() if body is None else body
        return url


@contextmanager
def running_document_host(folder):
    with DocumentHost(folder) as host:
        threading.Thread(target=host.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        try:
            yield host
        finally:
            host.closing.set()
            host.shutdown()
