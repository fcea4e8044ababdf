"""TRL's own rollout code, with a script in place of the sampler."""

import itertools
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files


def tokenizer_of(model, template, *special_tokens):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(model)
    tokenizer.add_tokens(list(special_tokens), special_tokens=True)
    tokenizer.chat_template = (files("trl") / f"chat_templates/{template}.jinja").read_text()
    return tokenizer


def tools_in(prompt):
    """The names of those that a prompt in Qwen's format describes."""
    return set(re.findall(r'"function": \{"name": "(\w+)"', prompt))


class Sampler:
    """Rollouts take the scripts in turn. Each is a list of replies, in which NUMBER is its own."""

    def __init__(self, tokenizer, scripts):
        self.tokenizer, self.scripts = tokenizer, scripts
        self.prompts = []
        """Of each rollout's first turn."""
        self._numbers = itertools.count()

    def __call__(self, prompt_ids):
        earlier = self.numbers_in(prompt_ids)
        if not earlier:
            self.prompts.append(self.tokenizer.decode(prompt_ids))
        number = earlier[0] if earlier else next(self._numbers) % len(self.scripts)
        reply = self.scripts[number][len(earlier)].replace("NUMBER", f"script-{number}.")
        return self.tokenizer.encode(reply, add_special_tokens=False)

    def numbers_in(self, ids):
        return list(map(int, re.findall(r"script-(\d+)\.", self.tokenizer.decode(ids))))


def play_async(
    sampler, dataset, folder, *, groups=1, spawn=False, reward_funcs=(), context=2**17, **arguments
):
    """What AsyncGRPOTrainer's loop sends it for so many groups, each with every script."""
    from accelerate import PartialState
    from trl import AsyncGRPOConfig
    from trl.trainer.async_grpo_trainer import AsyncRolloutLoop, AsyncRolloutWorker

    PartialState()
    with _Engine(sampler, context) as engine:
        config = AsyncGRPOConfig(
            str(folder),
            vllm_server_base_url=f"http://127.0.0.1:{engine.server_port}",
            num_generations=len(sampler.scripts),
            use_cpu=True,
            bf16=False,
        )
        worker = AsyncRolloutWorker(
            config,
            model_name="scripted",
            dataset=dataset,
            reward_funcs=list(reward_funcs),
            processing_class=sampler.tokenizer,
            eos_token_ids=[sampler.tokenizer.eos_token_id],
            **arguments,
        )
        worker.token_allowance.value = 1  # no group starts once the first has been scored
        if spawn:
            worker.start()
            try:
                return _collect(worker, len(sampler.scripts), groups, sampler)
            finally:
                worker.stop()
        loop = AsyncRolloutLoop(
            **worker._loop_kwargs,
            rollout_buffer=worker.rollout_buffer,
            model_version_value=worker._model_version_value,
            token_allowance=worker.token_allowance,
            heartbeat_value=worker._heartbeat_value,
            failed_event=worker._failed_event,
            exception_info_queue=worker._exception_info_queue,
            metrics_queue=worker.metrics_queue,
        )
        samples = []

        def collect():
            try:
                samples.extend(_collect(worker, len(sampler.scripts), groups, sampler))
            finally:
                loop._loop.call_soon_threadsafe(loop._stop_event.set)

        threading.Thread(target=collect, daemon=True).start()
        loop._run()
        return samples


def _collect(worker, size, groups, sampler):
    samples, tokens = {}, 0
    for group in range(1, groups + 1):
        worker.token_allowance.value = tokens + 1
        while len(samples) < size * group:
            sample = worker.rollout_buffer.get(timeout=60)
            if isinstance(sample, int):  # the group's rewards were all alike
                return []
            tokens += len(sample.input_ids)
            samples[sample.group_id, sampler.numbers_in(sample.input_ids)[0]] = sample
    return [samples[key] for key in sorted(samples)]


class _Engine(ThreadingHTTPServer):
    """The routes of vLLM's that the loop needs. It refuses what outgrows its context."""

    request_queue_size = 128

    def __init__(self, sampler, context):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.sampler, self.context = sampler, context
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def server_close(self):
        self.shutdown()
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        models = [{"id": "scripted", "max_model_len": self.server.context}]
        self._reply(200 if self.path == "/v1/models" else 404, {"data": models})

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        most, context = request["max_tokens"], self.server.context
        if most < 1 or len(request["prompt"]) + most > context:
            message = f"This model's maximum context length is {context} tokens."
            return self._reply(400, {"error": {"message": message, "code": 400}})
        ids = self.server.sampler(request["prompt"])[:most]
        top = [{f"token_id:{each}": -1.0} for each in ids]
        logprobs = {"token_logprobs": [-1.0] * len(ids), "top_logprobs": top}
        choice = {"token_ids": ids, "logprobs": logprobs}
        return self._reply(200, {"choices": [choice]})

    def _reply(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
