"""Which generators are served, and how each one's answers are judged."""

import os
import re

from envserver import EnvserverError

RELEASE = "0.1.25"
CHOICE = "ENVSERVER_REASONING_GENERATORS"

LEFT_OUT = {
    "boxnet": "It gives no solution, so nothing shows that a puzzle can be solved.",
    "codeio": "It runs its data set's programs to make a puzzle, which would be on the host.",
    "composite": "It is a mixture of the others, and has no puzzles of its own.",
    "propositional_logic": "Its scorer pays in full for repeating a premise.",
    "rush_hour": "It gives no solution, so nothing shows that a puzzle can be solved.",
}

# These have one right answer, which is compared in the server. Their scorers are never called.
_ONE_ANSWER = """
    ab acre aiw arc_1d arc_agi base_conversion basic_arithmetic bf binary_alternation binary_matrix
    bitwise_arithmetic caesar_cipher calendar_arithmetic chain_sum circuit_logic color_cube_rotation
    count_bits count_primes course_schedule decimal_chain_sum dice emoji_mystery
    family_relationships figlet_font futoshiki game_of_life game_of_life_halting gcd gsm_symbolic
    isomorphic_strings largest_island lcm leg_counting letter_counting letter_jumble list_functions
    mahjong_puzzle manipulate_matrix maze mini_sudoku modulo_grid needle_haystack number_filtering
    number_format number_sequence number_sorting path_star products ransom_note rearc
    rectangle_count rotate_matrix rotten_oranges self_reference sentence_reordering simple_equations
    simple_geometry spell_backward spiral_matrix string_insertion string_manipulation
    string_splitting string_synthesis sudoku survo syllogism tsumego word_sequence_reversal
    word_sorting zebra_puzzles
"""

_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,3})?"
_ARITHMETIC = r"(?!.*(?:\*\*|//))[\d +*/()-]+"
_FUNCTION = r"(?:a?(?:sin|cos|tan)h?|sec|csc|cot|exp|log|ln|sqrt|Abs|pi|[a-zCEX])\b"
# No dot but a decimal point, and no other name, so it reaches nothing of Python's.
_FORMULA = rf"(?:\d++(?:\.\d++)?+(?![\w.])|{_FUNCTION}|[ +*/()-])++"
_JSON = r"(?s:[\[{].*[\]}])"

# These have several right answers, or a tolerance. Only an answer that fits its screen reaches the
# scorer: some scorers execute it, and others pick the right answer out of any text.
SCREENS = {
    name: re.compile(screen, re.ASCII)
    for name, screen in {
        "advanced_geometry": rf"{_NUMBER}°?|\(?{_NUMBER}, ?{_NUMBER}\)?",
        "coin_flip": rf"{_NUMBER}|\d+/\d+",
        "complex_arithmetic": r"[\d. ij+-]+",
        "countdown": _ARITHMETIC,
        "cryptarithm": r"(?!.*([A-Z]) ?=.*\1 ?=)[A-Z\d=, ]+",
        "decimal_arithmetic": _NUMBER,
        "fraction_simplification": r"\$?(?:\d+ ?/ ?\d+|\\d?frac\{\d+\}\{\d+\})\$?",
        "graph_color": _JSON,
        "group_anagrams": _JSON,
        "intermediate_integration": _FORMULA,
        "jugs": _JSON,
        "kakurasu": r"[01\s]+",
        "knight_swap": _JSON,
        "knights_knaves": r"(?i)(?:\w+ is an? \w+[,.]?\s*+(?:and )?)++",
        "n_queens": r"[Q_\s]+",
        "palindrome_generation": r"[A-Za-z]+",
        "palindrome_partitioning": _JSON,
        "polynomial_equations": rf"{_NUMBER}(?:, ?{_NUMBER})*",
        "polynomial_multiplication": _FORMULA,
        "pool_matrix": r"[\d.\s-]+",
        "power_function": _NUMBER,
        "prime_factorization": r"[\d \u00d7]+",
        "puzzle24": _ARITHMETIC,
        "quantum_lock": r"[ABC→>, -]+",
        "rubiks_cube": r"[UDLRFBMESXYZwxyz\d' ]+",
        "shortest_path": r"(?:(?:up|down|left|right)\s*+)++",
        "simple_integration": _FORMULA,
        "sokoban": r"[UDLR]+",
        "time_intervals": r"\d+(?: days?)?|(?:\d+ days?, )?[\d:.]+",
        "tower_of_hanoi": r"(?:Move disk \d+ from Peg \d+ to Peg \d+\s*+)++",
        "word_ladder": r"[A-Za-z, ]+",
    }.items()
}
SERVED = sorted([*_ONE_ANSWER.split(), *SCREENS])


def chosen_generators() -> tuple[str, ...]:
    names = dict.fromkeys(os.environ.get(CHOICE, "").replace(",", " ").split())
    for name in names:
        if name in LEFT_OUT:
            raise EnvserverError(f"{CHOICE} names {name}, which is left out. {LEFT_OUT[name]}")
        if name not in SERVED:
            raise EnvserverError(f"{CHOICE} names {name!r}. Choose from: {', '.join(SERVED)}.")
    return tuple(names or SERVED)
