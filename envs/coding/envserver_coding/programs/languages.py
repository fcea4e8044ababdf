"""The languages of programs. To add one, add a row."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Language:
    name: str
    labels: tuple[str, ...]
    """Its other names, in task files and on fenced blocks."""
    file: str
    compile: str | None
    run: str
    """`$MEMORY_MB` is the task's limit."""
    empty: str
    """A program that does nothing. If it fails, the toolchain is at fault."""
    sign: str
    """A pattern that tells it from the languages below it."""
    runtime_mb: int = 16
    """Added to the memory limit."""


LANGUAGES = {
    language.name: language
    for language in (
        Language(
            name="cpp",
            labels=("c++", "cc", "cxx"),
            file="solution.cpp",
            compile="g++ -std=gnu++17 -O2 -DONLINE_JUDGE -o program solution.cpp",
            run="./program",
            empty="int main() {}",
            sign=r"^ *#include *<[\w/+]+(\+\.h)?>|^using namespace",
        ),
        Language(
            name="c",
            labels=(),
            file="solution.c",
            compile="gcc -std=gnu11 -O2 -DONLINE_JUDGE -o program solution.c -lm",
            run="./program",
            empty="int main(void) {}",
            sign=r"^ *#include *<",
        ),
        Language(
            name="rust",
            labels=("rs",),
            file="solution.rs",
            compile="rustc --edition=2021 -O -o program solution.rs",
            run="./program",
            empty="fn main() {}",
            sign=r"\bfn main\(",
        ),
        Language(
            name="go",
            labels=("golang",),
            file="solution.go",
            compile="go build -o program solution.go",
            run="./program",
            empty="package main\nfunc main() {}",
            sign=r"^package main\b",
        ),
        Language(
            name="java",
            labels=(),
            file="Main.java",
            compile="javac -J-XX:+UseSerialGC -J-XX:TieredStopAtLevel=1 -encoding UTF-8 Main.java",
            run="java -XX:+UseSerialGC -XX:-UsePerfData -DONLINE_JUDGE=true -Xss64m "
            "-Xmx${MEMORY_MB}m Main",
            empty="class Main { public static void main(String[] arguments) {} }",
            sign=r"\bstatic void main *\(",
            runtime_mb=128,
        ),
        Language(
            name="javascript",
            labels=("js", "node", "nodejs"),
            file="solution.js",
            compile=None,
            run="node --stack-size=65500 solution.js",
            empty=";",
            sign=r"\bconsole\.log\(|\bprocess\.std(in|out)\b",
            runtime_mb=64,
        ),
        Language(
            name="perl",
            labels=("pl",),
            file="solution.pl",
            compile=None,
            run="perl solution.pl",
            empty=";",
            sign=r"\A#!.*perl|^use strict|\bmy [$@%(]|<STDIN>",
        ),
        Language(
            name="bash",
            labels=("sh", "shell"),
            file="solution.sh",
            compile=None,
            run="bash solution.sh",
            empty=":",
            sign=r"\A#!.*sh\b|(^|; )echo [^=]",
        ),
        Language(
            name="python",
            labels=("py", "python3"),
            file="solution.py",
            compile=None,
            run="python3 solution.py",
            empty="pass",
            sign=r"\b(print|input)\(|\bsys\.std(in|out)\b",
        ),
    )
}


def language_named(label: str) -> Language | None:
    label = label.strip().lower()
    return next((each for each in LANGUAGES.values() if label in (each.name, *each.labels)), None)


def language_of(code: str) -> Language | None:
    return next((each for each in LANGUAGES.values() if re.search(each.sign, code, re.M)), None)
