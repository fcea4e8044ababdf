"""How each of SandboxFusion's languages is compiled and run. To add one, add a row."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Runner:
    file: str
    """Not a name that a request's own files are likely to have, unless the language needs it."""
    run: str
    compile: str | None = None

    @property
    def toolchain(self) -> str:
        return (self.compile or self.run).split()[0]


RUNNERS = {
    "python": Runner("_code.py", "python3 _code.py"),
    "pytest": Runner("_code.py", "python3 -m pytest _code.py"),
    "cpp": Runner("_code.cpp", "./_code", "g++ -std=c++17 -pthread -o _code _code.cpp"),
    "rust": Runner("_code.rs", "./_code", "rustc -o _code _code.rs"),
    "go": Runner("code0.go", "./_code", "go build -o _code code0.go"),
    "go_test": Runner("code0_test.go", "go test code0_test.go"),
    "java": Runner(
        "Main.java",
        "java -XX:+UseSerialGC -XX:MaxRAMPercentage=80 -cp '.:*' -ea Main",
        "javac -J-XX:+UseSerialGC -J-XX:TieredStopAtLevel=1 -encoding UTF-8 -cp '.:*' Main.java",
    ),
    "nodejs": Runner("_code.js", "node _code.js"),
    "bash": Runner("_code.sh", "bash _code.sh"),
    "perl": Runner("_code.pl", "perl _code.pl"),
    "ruby": Runner("_code.rb", "ruby _code.rb"),
    "lua": Runner("_code.lua", "lua _code.lua"),
    "R": Runner("_code.R", "Rscript _code.R"),
    "julia": Runner("_code.jl", "julia _code.jl"),
    "racket": Runner("_code.rkt", "racket _code.rkt"),
    "typescript": Runner("_code.ts", "tsx _code.ts"),
}
