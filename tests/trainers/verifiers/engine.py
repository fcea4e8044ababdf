"""Stands in for vLLM's `/inference/v1/generate`, with a tokenizer that has Qwen3's special tokens.

It samples byte by byte, whereas the tokenizer merges "an". So text that was encoded again shows.
"""

import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TAGS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<think>", "</think>"]
TAGS += ["<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"]
PIECES = [bytes([n]) for n in range(256)] + [each.encode() for each in ["an", *TAGS]]
MERGED = PIECES.index(b"an")


def write_tokenizer(folder):
    vocab = {chr(n) if n < 128 else f"<0x{n:02X}>": n for n in range(256)} | {"an": MERGED}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized", "special"], False)
    tokenizer = {
        "added_tokens": [{"id": PIECES.index(t.encode()), "content": t, **flags} for t in TAGS],
        "model": {"type": "BPE", "vocab": vocab, "merges": ["a n"], "byte_fallback": True},
        "decoder": {"type": "Sequence", "decoders": [{"type": "ByteFallback"}, {"type": "Fuse"}]},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "PreTrainedTokenizerFast"}')
    return folder


def decode(ids):
    return b"".join(PIECES[n] for n in ids).decode()


def sample(text):
    pieces = re.findall("|".join([*map(re.escape, TAGS), "(?s:.)"]).encode(), text.encode())
    return [PIECES.index(piece) for piece in pieces]


def call(tool, **arguments):
    return f"<tool_call>\n{json.dumps({'name': tool, 'arguments': arguments})}\n</tool_call>"


@dataclass
class CutOff:
    text: str
    reason: str = "length"


@dataclass
class Rollout:
    script: list
    """Each reply is text, `CutOff`, a status with its message, or a function of the prompt."""
    turns: list = field(default_factory=list)
    """The prompt's ids, the sampled ids and their log-probabilities."""


class Engine(ThreadingHTTPServer):
    """Gives each new rollout the next script."""

    def __init__(self, scripts):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.rollouts = {}
        self._scripts = iter(scripts)
        self._lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, client_address):
        """A rollout that has timed out hangs up."""

    def generate(self, trace_id, prompt):
        with self._lock:
            if trace_id not in self.rollouts:
                self.rollouts[trace_id] = Rollout(next(self._scripts))
        rollout = self.rollouts[trace_id]
        reply = rollout.script[len(rollout.turns)]
        reply = reply(decode(prompt)) if callable(reply) else reply
        if isinstance(reply, tuple):
            return reply[0], {"error": {"message": reply[1]}}
        is_cut = isinstance(reply, CutOff)
        ids = sample(reply.text if is_cut else f"{reply}<|im_end|>")
        logprobs = [-(len(prompt) + n) / 4096 for n in range(len(ids))]
        rollout.turns.append((prompt, ids, logprobs))
        pairs = zip(ids, logprobs, strict=True)
        choice = {
            "token_ids": ids,
            "logprobs": {"content": [{"token": f"token_id:{n}", "logprob": p} for n, p in pairs]},
            "finish_reason": reply.reason if is_cut else "stop",
        }
        return 200, {"choices": [choice]}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        assert self.path == "/inference/v1/generate"
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        status, body = self.server.generate(self.headers["x-session-id"], request["token_ids"])
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
