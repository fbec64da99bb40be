"""An OpenAI-compatible endpoint on loopback, which answers as a test tells it to."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class MockModel(ThreadingHTTPServer):
    """`answer` is the model's JSON as a dict, its text, or a whole reply as `(status, bytes)`.

    It may also be a function that is given the request, runs while the server waits, and returns one of those.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.answer = ""
        self.requests = []

    @property
    def prompts(self):
        return [request["messages"][0]["content"] for request in self.requests]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request | {"path": self.path, "authorization": self.headers["Authorization"]})
        answer = self.server.answer
        if callable(answer):
            answer = answer(request)
        if isinstance(answer, dict):
            answer = json.dumps(answer)
        if isinstance(answer, str):
            answer = 200, json.dumps({"choices": [{"message": {"role": "assistant", "content": answer}}]}).encode()
        status, body = answer
        with suppress(ConnectionError):  # the server has stopped waiting
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass
