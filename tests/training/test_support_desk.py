"""TRL's trainer plays the support desk, on a private server, against a stand-in customer."""

import pytest

from envserver_client import Env, RequestError, trl
from tests.customer import customer, desk_in, order_in
from tests.training.scripted import Sampler, tokenizer_of
from tests.training.test_last_message import called, grpo, rewards_of, said  # noqa: F401

pytestmark = pytest.mark.slow

ASKED = called("say", content="Which order?")
CASES = [
    (1, [ASKED, called("mark", order="ORDER", status="cancelled"), said("Goodbye.")]),
    (0, [ASKED, called("mark", order="ORDER", status="refunded"), said("Goodbye.")]),
    (0, [said("NUMBER Goodbye.")]),
]


class Listening(Sampler):
    """It puts the number that the customer has named in place of "ORDER"."""

    def __call__(self, prompt_ids):
        heard, reply = map(self.tokenizer.decode, (prompt_ids, super().__call__(prompt_ids)))
        if '"ORDER"' in reply:
            reply = reply.replace('"ORDER"', str(order_in(heard)))
        return self.tokenizer.encode(reply, add_special_tokens=False)


@pytest.fixture
def desk(tmp_path, monkeypatch):
    folder = str(desk_in(tmp_path))
    with pytest.raises(RequestError, match="ENVSERVER_USER_URL"), Env(environment=folder) as env:
        env.reset()
    # The private server is running by now, and takes them up all the same.
    with customer() as model:
        monkeypatch.setenv("ENVSERVER_USER_URL", model.url)
        monkeypatch.setenv("ENVSERVER_USER_MODEL", "customer")
        yield folder


@pytest.fixture
def rows(desk):
    every = trl.dataset(desk)
    return every.filter(lambda row: row["task_id"] == "case-1").select([0])


@pytest.fixture
def sampler_of(tiny):
    tokenizer = tokenizer_of(tiny[0], "qwen3_thinking_2507")
    return lambda cases: Listening(tokenizer, [script for _, script in cases])


def test_grpo_is_paid_for_the_right_change(grpo, desk):  # noqa: F811
    assert grpo(CASES, environment_factory=trl.environment(desk)) == [rewards_of(CASES)] * 2
