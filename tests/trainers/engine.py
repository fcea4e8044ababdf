"""A stand-in for SGLang's router, which plays scripts, and a tokenizer with Qwen3's template."""

import base64
import json
import struct
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files

END = "<|im_end|>"
ABORT = object()
"""A reply that the engine aborts before its first token, however often it is asked."""
PAUSE = "\0"
"""At the end of a reply: it is aborted there, and the script's next entry goes on with it."""


def call(tool, **arguments):
    return f"<tool_call>\n{json.dumps({'name': tool, 'arguments': arguments})}\n</tool_call>"


def write_model(folder):
    """All of a model but its weights."""
    from tokenizers import ByteLevelBPETokenizer

    tokenizer = ByteLevelBPETokenizer()
    special = ["<|endoftext|>", "<|im_start|>", END]
    text = call("bash", command="def f(): return") * 2
    tokenizer.train_from_iterator([text], special_tokens=special, show_progress=False)
    folder.mkdir()
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "eos_token": END,
        "pad_token": special[0],
        "chat_template": (files("trl") / "chat_templates/qwen3_instruct_2507.jinja").read_text(),
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    config = {"model_type": "qwen3", "architectures": ["Qwen3ForCausalLM"]}
    (folder / "config.json").write_text(json.dumps(config))
    return tokenizer


class Engine(ThreadingHTTPServer):
    """Rollouts take the scripts in turn. A script lists replies, or functions that give them.

    It samples a character at a time, which is not how the tokenizer would split the same text.
    """

    request_queue_size = 128

    def __init__(self, tokenizer):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.tokenizer = tokenizer
        self._lock = threading.Lock()
        self.load([])

    def load(self, scripts):
        self._scripts = scripts
        self.was_told_to_abort = threading.Event()
        self.played = []
        """For each rollout, each turn's input, output and log-probabilities."""

    def generate(self, request):
        given, limit = request["input_ids"], request["sampling_params"]["max_new_tokens"]
        with self._lock:
            number = next((n for n, turns in enumerate(self.played) if _go_on(turns, given)), None)
            if number is None:
                number = len(self.played)
                self.played.append([])
        turns = self.played[number]
        reply = self._scripts[number][len(turns)]
        reply = reply() if callable(reply) else reply
        if reply is ABORT:
            return {"meta_info": {"finish_reason": {"type": "abort"}}}
        if not turns:
            reply = f"<think>{number}</think>{reply}"  # tells the rollouts apart
        pieces, ending = (reply[:-1], "abort") if PAUSE in reply else ([*reply, END], "stop")
        ids = [token for piece in pieces for token in self.tokenizer.encode(piece).ids]
        ending, ids = "length" if len(ids) > limit else ending, ids[:limit]
        logprobs = [-(number + len(given) + place + 1) / 1024 for place in range(len(ids))]
        turns.append((given, ids, logprobs))
        about = {
            "finish_reason": {"type": ending},
            "output_token_logprobs": [[*pair, None] for pair in zip(logprobs, ids, strict=True)],
        }
        if request["sampling_params"].get("custom_params"):  # slime's replay of top-p
            about["top_p_token_ids"] = _packed(ids)
            about["top_p_token_offsets"] = _packed(range(len(ids) + 1))
        return {"meta_info": about}


def _go_on(turns, given):
    known = turns[-1][0] + turns[-1][1] if turns else None
    return known is not None and given[: len(known)] == known


def _packed(numbers):
    return base64.b64encode(struct.pack(f"<{len(numbers)}i", *numbers)).decode()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self._answer(self.server.generate(request))

    def do_GET(self):
        self.server.was_told_to_abort.set()  # only for that does slime ask for the workers
        self._answer({"workers": []})

    def _answer(self, body):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
