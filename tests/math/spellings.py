"""Replies in which RIGHT stands for a task's answer, and OTHER for another's."""

USUAL = [
    "\\boxed{RIGHT}",
    "RIGHT",
    "$RIGHT$",
    "The answer is RIGHT.",
    "The final answer is $RIGHT$. I hope it is correct.",
    "First, 3 + 4 = 7.\n#### RIGHT",
    "We need 2 steps.\nAnswer: RIGHT",
    "It takes 31 steps. <answer>RIGHT</answer>",
    "<think>\\boxed{OTHER}?</think>**Final Answer:**\n\n\\[\n\\boxed{RIGHT}\n\\]",
    "1. Take 16 - 3 = 13.\n2. Double it.\n\nSo we are left with $RIGHT$.",
    "So the answer is **RIGHT**.\n\n\\boxed{RIGHT}\n\nAnswer: RIGHT",
]
UNPAID = [
    "\\boxed{OTHER}",
    "The answer is OTHER.",
    "\\boxed{OTHER} \\boxed{RIGHT}",
    "\\boxed{RIGHT}\n\nThe answer is $OTHER$.",
    "The answer is $OTHER$ or $RIGHT$.",
    "The answer is RIGHT or OTHER.",
    "\\boxed{RIGHT \\text{ or } OTHER}",
    "Maybe $RIGHT$.",
    "<think>\\boxed{RIGHT}</think>I give up.",
    "<think>\\boxed{RIGHT}</think>\\boxed{OTHER}",
    "<think>The answer is RIGHT",
]


def spelled(template, right, other):
    return template.replace("RIGHT", right).replace("OTHER", other)
