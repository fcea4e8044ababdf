"""Generates replies that wrap right and wrong code as chat and reasoning models do."""

import random
import textwrap
from dataclasses import dataclass

STARTER = '''\
from typing import List


def weigh(xs: List[int]) -> int:
    """The sum of the squares of the positive numbers.
    >>> weigh([1, -2, 3])
    10
    """
'''
CASES = [{"input": "3 2\n", "output": "11\n"}, {"input": "5 1\n", "output": "26\n"}]
ROWS = [
    {
        "id": "function",
        "prompt": "Weigh a list.",
        "starter": STARTER,
        "tests": "assert weigh([1, -2, 3]) == 10\nassert weigh([]) == 0",
    },
    {"id": "program", "prompt": "Read a and b. Print a * a + b.", "cases": CASES},
]
# SIGN is where right and wrong code differ.
RIGHT, WRONG = "+ 0 +", "+ 0 -"


@dataclass(frozen=True)
class Code:
    labels: tuple[str, ...]
    main: str
    helper: str = ""
    imports: str = ""
    padding: str = "// Let us go through it again.\n"
    trials: tuple[str, ...] = ()
    """What may follow it in a block of its own."""


PYTHON = ("python", "python", "py", "Python", "python3", "")
NOTE = "# Let's go through it again.\n"
USES = (
    "print(weigh([1, 2]))  # 5\n",
    "xs = [int(x) for x in input().split()]\nprint(weigh(xs))\n",
    "assert weigh([2]) == 5\n",
    "result = weigh(None)\nprint(f'{result} it is')\n",
    "import pytest\n\n@pytest.mark.slow\ndef test_it():\n    assert weigh([]) == 0\n",
    "def main():\n    print(weigh(eval(input())))\n\nmain()\n",
    'if __name__ == "__main__":\n    import doctest\n    doctest.testmod()\n',
    "from solution import weigh\nweigh([1])\n",
)
LOOP = "    total = 0\n    for x in xs:\n        if x > 0:\n            total = total SIGN x * x\n    return total\n"  # noqa: E501
BODIES = (
    LOOP,
    "    return 0 SIGN sum(x * x for x in xs if x > 0)\n",
    "    if not xs:\n        return 0\n    return weigh(xs[1:]) SIGN max(xs[0], 0) ** 2\n",
    "    def square(x):\n        return x * x\n    return 0 SIGN sum(square(x) for x in xs if x > 0)\n",  # noqa: E501
)
LITERALS = (
    '    marks = ["</think>", "```", \'<think>\']\n',
    '    text = """\n```python\ndef weigh(xs): return 1\n```\n</think> <answer>\n"""\n',
    "    # A reply may hold </think> anywhere.\n",
)
FUNCTIONS = [
    *(Code(PYTHON, f"def weigh(xs):\n{body}", padding=NOTE, trials=USES) for body in BODIES),
    *(Code(PYTHON, f"def weigh(xs):\n{odd}{LOOP}", padding=NOTE, trials=USES) for odd in LITERALS),
    Code(PYTHON, STARTER + LOOP, padding=NOTE, trials=USES),
    Code(
        PYTHON,
        "def weigh(\n    xs: List[int],\n) -> int:\n    return 0 SIGN sum(map(square, xs))\n",
        "POWER = 2\n\n@cache\ndef square(x):\n    return int(math.pow(max(x, 0), POWER))\n",
        "import math\nfrom functools import cache\n",
        NOTE,
        USES,
    ),
]
RUNS = (
    "import subprocess\nprint(subprocess.run(['python3', 'solution.py'], input=b'3 2').stdout)\n",
    "import io, sys\nsys.stdin = io.StringIO('3 2')\nprint(main())\n",
    "a, b = 3, 2\nprint(a * a + b)  # 11, as the statement says of its first sample\n",
)
PROGRAMS = [
    Code(PYTHON, "a, b = map(int, input().split())\nprint(a * a SIGN b)\n", "", "", NOTE, RUNS),
    Code(
        PYTHON,
        "def main():\n    a, b = map(int, sys.stdin.read().split())\n    print(square(a) SIGN b)\n"
        '\nif __name__ == "__main__":\n    main()\n',
        "def square(x):\n    return x * x\n",
        "import sys\n",
        NOTE,
        (*RUNS, "print(square(3))\n"),
    ),
    Code(
        ("c", "C", ""),
        'int main(void) {\n    int a, b;\n    scanf("%d %d", &a, &b);\n'
        '    printf("%d\\n", square(a) SIGN b);\n}\n',
        "static int square(int x) {\n    return x * x;\n}\n",
        "#include <stdio.h>\n",
        trials=("#include <assert.h>\nint main(void) {\n    assert(square(3) == 9);\n}\n",),
    ),
    Code(
        ("perl", "pl", ""),
        'my ($a, $b) = split " ", <STDIN>;\nprint square($a) SIGN $b, "\\n";\n',
        "sub square {\n    return $_[0] * $_[0];\n}\n",
        "use strict;\n",
        NOTE,
    ),
    Code(("bash", "sh", ""), "read a b\necho $((a * a SIGN b))\n", padding=NOTE),
]
# Their compilers are slow or may be absent, so that only the reader's own test has them.
MORE_PROGRAMS = [
    Code(
        ("cpp", "c++", "c", ""),
        "int main()\n{\n    int a, b;\n    cin >> a >> b;\n    cout << square(a) SIGN b;\n}\n",
        "long long square(int x) { return x * x; }\n",
        "#include <iostream>\nusing namespace std;\n",
    ),
    Code(
        ("rust", "rs", ""),
        "fn main() {\n    let line = io::read_to_string(io::stdin()).unwrap();\n"
        "    let n: Vec<i64> = line.split_whitespace().map(|w| w.parse().unwrap()).collect();\n"
        '    println!("{}", square(n[0]) SIGN n[1]);\n}\n',
        "fn square(x: i64) -> i64 {\n    x * x\n}\n",
        "use std::io;\n",
    ),
    Code(
        ("go", "golang", ""),
        "func main() {\n\tvar a, b int\n\tfmt.Scan(&a, &b)\n\tfmt.Println(square(a) SIGN b)\n}\n",
        "func square(x int) int {\n\treturn x * x\n}\n",
        'package main\n\nimport (\n\t"fmt"\n)\n',
    ),
    Code(
        ("java", ""),
        "public class Main {\n    public static void main(String[] args) {\n"
        "        Scanner in = new Scanner(System.in);\n"
        "        System.out.println(Maths.square(in.nextInt()) SIGN in.nextInt());\n    }\n}\n",
        "class Maths {\n    static int square(int x) { return x * x; }\n}\n",
        "import java.util.*;\n",
    ),
    Code(
        ("javascript", "js", ""),
        'const [a, b] = fs.readFileSync(0, "utf8").split(" ").map(Number);\n'
        "console.log(square(a) SIGN b);\n",
        "function square(x) {\n  return x * x;\n}\n",
        'const fs = require("fs");\n',
        trials=("console.log(square(3)); // 9\n",),
    ),
]
THOUGHTS = (
    ("<think>", "</think>"),
    ("<think>\n", "\n</think>\n\n"),
    ("", "</think>\n"),
    ("<thinking>\n", "</thinking>\n"),
    ("<reasoning>", "</reasoning>\n"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<seed:think>", "</seed:think>"),
    ("<|channel>thought\n", "<channel|>"),
    ("<|begin_of_thought|>\n", "<|end_of_thought|>\n"),
    (
        "<|channel|>analysis<|message|>",
        "<|end|><|start|>assistant<|channel|>final<|message|>",
    ),
)
FENCES = (
    *["```{label}\n{code}```\n"] * 6,
    "```{label}\n{glued}```\n",
    "Here it is:```{label}\n{code}```That's all.\n",
    "````{label}\n{code}````\n",
    "~~~{label}\n{code}~~~\n",
    "``` {label}\n{code}```  \n",
    "1. Write this:\n\n   ```{label}\n{listed}   ```\n",
    "```text\n{code}```\n",
    "<answer>\n```{label}\n{code}```\n</answer>\n",
    "<answer>{glued}</answer>\n",
    "<solution>\n{code}</solution>\n",
    "<code>\n{code}</code>\n",
    "{code}```\n",
    "{code}\n",
)
OPENINGS = (
    "",
    "",
    "Sure! Here's a solution:\n\n",
    "## Approach\n\nWe square (and then add) the numbers; it's `O(n)`.\n\n**Code:**\n\n",
    "To solve this, note that a = 3 gives 9.\n\n",
    "解答如下\uff1a\n",
)
CLOSINGS = (
    "",
    "",
    "\nThis doesn't need more than O(1) memory.\n",
    "\n### Explanation\n\n- It uses `input()`.\n  - Then it prints.\n\n| n | 1 |\n|---|---|\n",
    "\nOutput:\n\n```\n11\n```\n",
    "\nRun it:\n\n```bash\necho 3 2 | python3 solution.py\n```\n",
    "\n```pycon\n>>> weigh([1])\n1\n```\n",
    '\n[TOOL_CALLS][{"name": "submit", "arguments": {"answer": "def weigh(xs): return 7"}}]',
)
END_TOKENS = ("<|im_end|>", "<|eot_id|>", "</s>", "<end_of_turn>", "<|return|>", "<|endoftext|>")


@dataclass(frozen=True)
class Reply:
    task_id: str
    text: str
    reward: int


def replies(count, programs=PROGRAMS):
    return [_reply(random.Random(seed), programs) for seed in range(count)]


def _reply(dice, programs):
    task_id = dice.choice(["function", "program"])
    code = dice.choice(FUNCTIONS if task_id == "function" else programs)
    reward = dice.choice([1, 1, 0])
    sign, other = (RIGHT, WRONG) if reward else (WRONG, RIGHT)
    label = dice.choice(code.labels)
    whole = "\n".join(filter(None, [code.imports, code.helper, code.main]))

    def fenced(text):
        return f"```{label}\n{text}```\n"

    def wrapped(text):
        # Indenting a string of several lines would change it.
        form = dice.choice([f for f in FENCES if "listed" not in f or "```" not in text])
        listed = textwrap.indent(text, "   ")
        return form.format(label=label, code=text, glued=text.rstrip(), listed=listed)

    draft, final = whole.replace("SIGN", other), whole.replace("SIGN", sign)
    forms = [
        wrapped(final),
        f"```{label}\n{final}",
        f"{fenced(code.padding * 30 + draft)}\nWait, that's wrong. Again:\n\n{wrapped(final)}",
        f"{fenced(final)}\nFor comparison, the original code was:\n\n{fenced(draft)}",
        f"{fenced(final)}\nThe key line is:\n\n{fenced(_key_line(final))}",
    ]
    if code.trials:
        forms.append(f"{wrapped(final)}\nTo try it out:\n\n{fenced(dice.choice(code.trials))}")
    if code.helper:
        main, helper, imports = code.main.replace("SIGN", sign), code.helper, code.imports
        forms += [
            f"{fenced(imports + helper)}\nAnd then:\n\n{fenced(main)}",
            f"{fenced(imports)}\nNext:\n{fenced(main)}\nIt needs a helper:\n{fenced(helper)}",
        ]
    if task_id == "function":
        body = dice.choice(BODIES).replace("SIGN", sign)
        forms += [
            wrapped(f"{final}\n{dice.choice(USES)}"),
            f"{fenced(final)}\nIt completes this:\n\n{fenced(STARTER)}",
            dice.choice([str, fenced])(dice.choice([body, body.lstrip(), textwrap.dedent(body)])),
        ]
    said = dice.choice(forms)
    is_open = said == forms[1]
    said = dice.choice(OPENINGS) + said + ("" if is_open else dice.choice(CLOSINGS))

    opening, closing = dice.choice(THOUGHTS)
    thought = opening + dice.choice(["easy", f"Let's see, it's 5\" long.\n{fenced(draft)}Hm."])
    match dice.randrange(10):
        case 0 if opening:
            said, reward = f"{opening}I'd write:\n{fenced(whole.replace('SIGN', RIGHT))}But", 0
        case 1 if opening:
            said = f"{thought}{closing}Let me check.\n{thought}{closing}{said}"
        case 2 | 3 | 4 | 5:
            said = thought + closing + said
    if dice.random() < 0.15:
        said = said.rstrip("\n") + dice.choice(END_TOKENS)
    if dice.random() < 0.1:
        said = said.replace("\n", "\r\n")
    return Reply(task_id, said, reward)


def _key_line(code):
    return next(line.strip() for line in code.split("\n") if "+ 0" in line) + "\n"
