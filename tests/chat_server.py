"""A stand-in for a chat server, on loopback, with the shapes of OpenAI's API reference."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def completion(content=None, finish_reason="stop", refusal=None):
    message = {"role": "assistant", "content": content, "refusal": refusal}
    choice = {"index": 0, "message": message, "finish_reason": finish_reason, "logprobs": None}
    body = {"id": "1", "object": "chat.completion", "created": 0, "model": "m", "choices": [choice]}
    return 200, body, {}


def label(name):
    return completion(json.dumps({"label": name}))


def failure(status, message="failed", code=None, headers=()):
    error = {"message": message, "type": "invalid_request_error", "param": None, "code": code}
    return status, {"error": error}, dict(headers)


@contextmanager
def chat_server(reply):
    """`reply(text, request)` gives the status, body and headers. Requests go in `seen`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            text = json.loads(request["messages"][-1]["content"])["text"]
            request |= {"text": text, "key": self.headers["Authorization"], "at": time.monotonic()}
            server.seen.append(request)
            is_known = self.path == "/v1/chat/completions"
            status, body, headers = reply(text, request) if is_known else failure(404)
            content = json.dumps(body).encode()
            with suppress(OSError):  # the client may have timed out
                self.send_response(status)
                own = {"Content-Type": "application/json", "Content-Length": str(len(content))}
                for name, value in (own | headers).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(content)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.seen = f"http://127.0.0.1:{server.server_port}/v1", []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
