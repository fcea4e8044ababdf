"""A number or an address may be put in any words, but must be the only one offered."""

import pytest

from envserver_browser.sites.goals import Goal


@pytest.mark.parametrize(
    ("expected", "said", "reward"),
    [
        ("$1,250.00", "The 3 overdue invoices come to $1,250.00.", 1),
        ("$1,250.00", "- INV-12: $1,000.00\n- INV-13: $250.00\n\n**Total: $1,250.00**", 1),
        ("$1,250.00", "$1,000.00 + $250.00 = $1,250.00", 1),
        ("$1,250.00", "I added $1,000 and $250. The answer is $1,250.", 1),
        ("$1,250.00", "It is not $1,250.", 0),
        ("$1,250.00", "-$1,250.00", 0),
        ("$1,250.00", "Total: $900\nTotal: $1,250", 0),
        ("$1,250.00", "$900, $1,250", 0),
        ("340", "It costs $12.50. It weighs **340 g**.", 1),
        ("340", "Maybe 340", 0),
        ("340", "340\n350\n360", 0),
        ("a@b.example", "c@d.example has 2 tickets.\nAnswer: `a@b.example`", 1),
        ("a@b.example", "<answer>a@b.example</answer>", 1),
        ("a@b.example", "Answer: a@b.example\nc@d.example", 0),
        ("a@b.example", "It isn't a@b.example.", 0),
    ],
)
def test_a_value_counts_if_the_reply_commits_to_it(expected, said, reward):
    assert Goal(answer=expected).score({}, {}, said).reward == reward
