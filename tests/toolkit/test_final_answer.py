"""What is left of a reply for any environment's verifier."""

import pytest

from envserver.toolkit import Block, blocks_in, final_answer, stated_answer


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("<think>41?</think>\n\n42", "42"),
        ("It's 41, isn't it?</think>42<|im_end|>", "42"),
        ("<think>It is 42, but", ""),
        ("42</think>", ""),
        ("<think>a</think>42<think>But is it", "42"),
        ("<think>a</think>42</think>", "42"),
        ("<think>a</think>41</think>42", "42"),
        ("<think>I end with `</think>` soon. 41</think>42", "42"),
        ("<THINKING>a</THINKING>\n    return 1", "    return 1"),
        ("<|channel|>analysis<|message|>It is 42", ""),
        ("analysisWe need 41.assistantfinal42", "42"),
        ("<think>```python\ndraft\n</think>\n```python\nfinal\n```", "```python\nfinal\n```"),
    ],
)
def test_reasoning_is_dropped(reply, answer):
    assert final_answer(reply) == answer


@pytest.mark.parametrize(
    "reply",
    [
        "\n 42 \n",
        "<answer>42</answer>",
        '<tool_call>{"name": "f"}</tool_call>',
        'text.split("</think>")[-1]',
        "```perl\ns/<think>.*//;\n```",
        "vector<thought> all;",
    ],
)
def test_the_rest_reaches_a_verifier_as_it_was_written(reply):
    assert final_answer(reply) == reply


@pytest.mark.parametrize(
    ("answer", "block"),
    [
        ("```Python\nx\n```", Block("x\n", "python")),
        ("```python title='a.py'\nx```", Block("x", "python")),
        ("```cpp:main.cpp\nx\n```", Block("x\n", "cpp")),
        ("```python x = 1```", Block("x = 1", "python")),
        ("```pythondef f(): ...```", Block("def f(): ...", "python")),
        ("````go\n```\n````", Block("```\n", "go")),
        ("````markdown\n```c\nx\n```\n````", Block("x\n", "c")),
        ("```java\n/** <code>x</code> */\n```", Block("/** <code>x</code> */\n", "java")),
    ],
)
def test_a_fence_may_be_written_in_many_ways(answer, block):
    assert blocks_in(answer) == [block]


@pytest.mark.parametrize(
    ("answer", "stated"),
    [
        ("It took 3 steps. The answer is 42. I checked it 2 times.", "42."),
        (r"From 6 and 7 we get $\boxed{\text{42}}$.", "42"),
        ("Answer: 41\nAnswer: 42", "41\n42"),
        ("The answer is 42. Or maybe 41.", ""),
        ("It isn't 42.", ""),
    ],
)
def test_a_short_answer_is_what_a_reply_commits_to(answer, stated):
    assert stated_answer(answer) == stated


@pytest.mark.parametrize("thought", ['It says:\n"""Twice x.\nOK\n', "# Plan: double it "])
def test_a_stray_quote_or_heading_does_not_hide_the_end_of_reasoning(thought):
    code = 'def double(x):\n    """Twice x."""\n    return x * 2\n'
    assert final_answer(f"<think>\n{thought}</think>\n{code}") == code
    assert final_answer(f"{thought}\n</think>\n{code}") == code
