"""A local stand-in for a judge's server, to inject faults. The real protocol is tested in tests/vllm."""

import json
import math
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def asked(request):
    return list(request["response_format"]["json_schema"]["schema"]["properties"])


def user_text(request):
    content = request["messages"][1]["content"]
    return content if isinstance(content, str) else content[-1]["text"]


def completion(content, finish_reason="stop"):
    choice = {"index": 0, "finish_reason": finish_reason, "message": {"role": "assistant", "content": content}}
    return 200, {}, json.dumps({"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 7}})


def findings(request, **present):
    """A valid reply in which the named labels are present, each with the quote given."""
    reply = {name: {"evidence": present.get(name, ""), "present": name in present} for name in asked(request)}
    return completion(json.dumps(reply))


def top(**chances):
    """A reply of one token, with these probabilities. "_" in a name stands for a space."""
    logprobs = [{"token": token.replace("_", " "), "logprob": math.log(p)} for token, p in chances.items()]
    choice = {
        "finish_reason": "length",
        "message": {"content": ""},
        "logprobs": {"content": [{"top_logprobs": logprobs}]},
    }
    return 200, {}, json.dumps({"choices": [choice]})


def error(status, message="no", **headers):
    return (
        status,
        {name.replace("_", "-"): value for name, value in headers.items()},
        json.dumps({"error": {"message": message}}),
    )


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.arrivals.append(time.monotonic())
        self.server.authorization = self.headers["Authorization"]
        reply = self.server.respond(request)
        if reply is None:
            return  # Hang up without a word.
        status, headers, body = reply
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64


@contextmanager
def judge_server(respond=findings):
    """`respond(request)` gives (status, headers, body), and can be replaced on the running server."""
    with Server(("127.0.0.1", 0), Handler) as server:
        server.respond, server.requests, server.arrivals = respond, [], []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
