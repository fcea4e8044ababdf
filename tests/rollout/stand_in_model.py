"""An OpenAI-compatible endpoint on a real socket, which stands in for a large model."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def tool_call(name, arguments):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    call = {"id": "c", "type": "function", "function": {"name": name, "arguments": text}}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def completion(message, *, top=None, **choice):
    usage = {"prompt_tokens": 10, "completion_tokens": 3}
    return {"choices": [{"message": message, **choice}], "usage": usage, **(top or {})}


class StandInModel(ThreadingHTTPServer):
    """`answer(request)` gives a completion, or a status with its body and perhaps headers."""

    request_queue_size = 128

    def __init__(self, answer, route="/v1/chat/completions"):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.route = answer, route
        self.requests = []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, client_address):
        """Clients that are killed on purpose hang up."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        request["authorization"] = self.headers["authorization"]
        self.server.requests.append(request)
        answer = self.server.answer(request) if self.path == self.server.route else (404, {})
        status, body, *headers = answer if isinstance(answer, tuple) else (200, answer)
        self.send_response(status)
        for name, value in ({"Retry-After": "0"} | dict(*headers)).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
