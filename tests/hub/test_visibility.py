"""A Space that is not known to be private is open to all."""

import pytest
from huggingface_hub import constants

from envserver_client.spaces import Space
from envserver_hub.errors import PushError
from envserver_hub.hub import HubSpace
from tests.hub.stand_in_hub import TOKEN, Repository


@pytest.fixture
def space_that_is(hub, monkeypatch):
    monkeypatch.setattr(constants, "ENDPOINT", hub.url)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)

    def make(**state):
        hub.repositories["me/env"] = Repository(**state)
        return HubSpace("me/env", TOKEN)

    return make


@pytest.mark.parametrize(
    "state",
    [
        {"visibility": "protected"},
        {"visibility": "protected", "private": False},
        {"visibility": "unlisted"},
        {"private": False},
        {"private": None},
    ],
)
def test_it_needs_the_flag_and_never_gets_the_hubs_token(space_that_is, state):
    space = space_that_is(**state)
    with pytest.raises(PushError, match="Give --public"):
        space.require_safe_to_replace(may_be_public=False)
    space.require_safe_to_replace(may_be_public=True)
    assert Space("me/env", TOKEN)._look_up()[0].token is None


def test_a_private_one_needs_no_flag_and_gets_the_token(space_that_is):
    space_that_is().require_safe_to_replace(may_be_public=False)
    assert Space("me/env", TOKEN)._look_up()[0].token == TOKEN


def test_a_protected_one_keeps_its_files_hidden(space_that_is, hub):
    said = []
    space_that_is(visibility="protected").open_to_all(said.append)
    assert (hub.repositories["me/env"].private, "stays protected" in said[0]) == (True, True)
