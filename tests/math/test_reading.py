"""What a reply commits to. These need no library, and so no sandbox."""

import pytest

from envserver_math.checking import score_reply

PROBLEM = "Janet sells 9 eggs a day at $2 each, for 3 weeks. Compute 2^{10} - 1006."
RIGHT = [
    "18",
    "18.",
    "18.00",
    "$18",
    "**18**",
    "18 dollars",
    "x = 18",
    "\\boxed 18",
    "\\boxed{\\$18}",
    "\\boxed{18 \\text{ dollars}}",
    "\\boxed{\\text{18 dollars}}",
    "\\boxed{\\textbf{18}}",
    "\\boxed{18\\,\\mathrm{cm}^2}",
    "\\boxed{18^\\circ}",
    "\\boxed{\\dfrac{36}{2}}",
    "\\boxed{18\\%}",
    "\\boxed{x = 18}",
    "\\fbox{18}",
    "I will put it in \\boxed{}. It is \\boxed{18}.",
    "The answer is 18, not 20.",
    "The answer is $18.00 per day.",
    "The answer is 18 dollars for 9 eggs.",
    "The answer is 9 * 2 = 18.",
    "The answer is 18 (9 * 2).",
    "The answer is:\n\n18",
    "The answer is 18. She sells 9 eggs at $2 each.",
    "The answer is 18 hours, or 1080 minutes.",
    "The answer is the product of 9 and 2, which is 18.",
    "Answer: She makes $18 every day.",
    "Answer: 16 - 7 = 9 eggs are left.\nShe makes 9 * 2 = $<<9*2=18>>18.\n#### 18",
    "#### 1. Eggs\nThere are 9.\n#### 2. Money\n\\boxed{18}",
    "### Final Answer\n18",
    "<answer>\nShe makes 18 dollars.\n</answer>",
    "<answer>\\boxed{18}</answer>",
    "18\n\nShe sells 9 eggs at $2 each.",
    "She sells 9 eggs at $2 each, and so makes $18 in 3 weeks.",
    "She makes **$18** from 5 hens. Let me know if you need more!",
    "If the answer is 20, she has too many. So it is \\boxed{18}.",
    "Then $2x = 36$, or $x = \\boxed{18}$.",
    "The answer is $9 \\cdot 2 = \\boxed{18}$.",
    "It is $\\frac{36}{2}$, or $\\boxed{18}$.",
    "\\boxed{18}. Wait, let me check: 9 * 2 = 18. Yes, \\boxed{18.0}.",
    "Step 1: \\boxed{9} eggs are left.\nStep 2: sell them.\n\n**Final Answer:** $\\boxed{18}$",
    "She has \\boxed{9} eggs.\nThey bring $9 \\cdot 2 = 18$.\nThe answer is \\boxed{18}.",
    "For the first part, the answer is 9. Double it.\n\nSo the final answer is \\boxed{18}.",
    "x" * 100_000 + " \\boxed{18}",
]
WRONG = [
    "",
    "180",
    "-18",
    "1.8",
    "18x",
    "18 million",
    "17, 18",
    "17 18",
    "17\n18",
    "18\n17",
    "17 or 18",
    "18 or 17",
    "17 dollars or 18 dollars",
    "x = 17 or x = 18",
    "between 17 and 18",
    "It is 17. It is 18.",
    "Is it 18?",
    "It isn't 18.",
    "It is more than 18.",
    "It could be 17. It could be 18.",
    "The answer is not 18.",
    "The answer is probably 18.",
    "The answer is 18 (or 20).",
    "The answer is 18 and 20.",
    "The answer is 18 or maybe 20.",
    "The answer is 18. Or 20.",
    "The answer is 18. Actually, it is 20.",
    "The answer is 18, but I am not sure.",
    "The answer is 20. The answer is 18.",
    "The answer is 20 \\boxed{18}",
    "Answer: 20\nAnswer: 18",
    "#### 20\n#### 18",
    "<answer>18</answer><answer>20</answer>",
    "<answer>18</answer> \\boxed{20}",
    "\\boxed{18} is wrong.",
    "\\boxed{18}, 20",
    "\\boxed{18}\n20",
    "20 or \\boxed{18}",
    "$\\boxed{18} \\text{ or } 20$",
    "\\boxed{18, 20}",
    "\\boxed{18 \\text{ or 20}}",
    "\\boxed{18 \\text{ maybe}}",
    "\\boxed{\\text{not } 18}",
    "\\boxed{1/0}",
    "\\boxed{18",
    "She makes 9 * 2 = 18. Now we need to",
    "18.0000001",
    "1800%",
    "\\boxed{18\\mathrm{i}}",
    "\\boxed{18 \\text{ thirds}}",
    "Step 1: \\boxed{18} eggs.\nThe final answer is \\boxed{20}.",
    "\\boxed{20}\nFinal answer: \\boxed{18}",
    "The answer is \\boxed{20}. And 9 * 2 = 18. The answer is \\boxed{18}.",
    "Final answer:\n\\[\n\\boxed{20}\n\\]\n9 * 2 = 18.\nFinal answer: \\boxed{18}",
    "So \\boxed{20}. Wait, 9 * 2 = 18. The final answer is \\boxed{18}.",
    "She had 18 eggs, so she makes 20.",
    "\\boxed{20}" + " and so on." * 10_000 + "\\boxed{18}",
]


async def reward(reply, expected="18", library=None):
    return (await score_reply(reply, expected, PROBLEM, library)).reward


@pytest.mark.parametrize("reply", RIGHT, ids=lambda reply: reply[-40:])
async def test_a_right_answer_earns_1(reply):
    assert await reward(reply) == 1


@pytest.mark.parametrize("reply", WRONG, ids=lambda reply: reply[-40:])
async def test_a_hedge_a_denial_or_two_answers_earn_0(reply):
    assert await reward(reply) == 0


@pytest.mark.parametrize(
    ("expected", "reply", "earned"),
    [
        ("1000", "She pays $1,000.", 1),
        ("1,000", "\\boxed{1{,}000}", 1),
        ("10,\\!080", "10080", 1),
        ("1800000", "The answer is $1.8 million.", 1),
        ("-3", "It fell to \u22123 degrees.", 1),
        ("\\frac{1}{2}", "The answer is 50%.", 1),
        ("\\frac13", "0.333333", 1),
        ("\\frac13", "0.33", 0),
        ("0.0000001", "0", 0),
        ("1\\frac{4}{5}", "Answer: 9/5", 1),
        ("\\text{(E)}", "The answer is E.", 1),
        ("\\text{(E)}", "The answer is (D).", 0),
        ("\\text{(E)}", "\\boxed{\\textbf{(E)}\\ 12}", 1),
        ("\\text{(E)}", "\\boxed{\\text{(E) Hyperbola}}", 1),
        ("\\text{(E)}", "\\boxed{\\text{(E) or (D)}}", 0),
        ("\\pi", "The answer is between $\\sqrt{2}$ and $\\pi$.", 0),
        ("0.30000000000000004", "0.3", 1),
        ("1 \\\\ 2", "\\boxed{1 \\\\[4pt] 2}", 1),
        ("\\text{Evelyn}", "Answer: evelyn", 1),
        ("\\text{Evelyn}", "Answer: Carla or Evelyn", 0),
        ("3\\sqrt{13}", "The answer is 3√13", 1),
        ("-2,1", "\\boxed{-2} and \\boxed{1}", 1),
        ("-2,1", "The answer is -2 or 1.", 1),
    ],
)
async def test_other_answers(expected, reply, earned):
    assert await reward(reply, expected) == earned


@pytest.mark.parametrize(
    ("expected", "answer"), [("18", "2^{10}-1006"), ("18", "0 18"), ("43_6", "43_7")]
)
async def test_what_the_library_would_wrongly_accept_is_not_put_to_it(expected, answer):
    async def agreeing(*_):
        return True

    assert await reward(f"\\boxed{{{answer}}}", expected, agreeing) == 0
    assert await reward("\\boxed{2^4 + 2}", expected, agreeing) == 1
