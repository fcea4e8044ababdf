"""Scores an answer and the pages that it cites."""

from collections.abc import Collection

from envserver import Score
from envserver_research.citations import take_apart
from envserver_research.matching import is_right_answer
from envserver_research.question import Case


def score_answer(case: Case, opened: Collection[int], submitted: str, question: str = "") -> Score:
    """A right answer earns the overlap (Jaccard) of the cited pages with the evidence."""
    answer, cited = take_apart(submitted)
    evidence = {page.number for page in case.evidence}
    is_right = is_right_answer(question, case, answer)
    support = len(cited & evidence & set(opened)) / len(cited | evidence)
    unopened = cited.difference(opened)
    if not is_right:
        explanation = "The answer is wrong." if answer.strip() else "There is no answer."
    elif not cited:
        explanation = "The answer is right, but cites no page."
    elif unopened:
        explanation = "The answer is right, but cites a page that was not opened."
    elif support < 1:
        explanation = "The answer is right, but the cited pages are not just those that support it."
    else:
        explanation = "The answer is right, and the cited pages support it."
    return Score(is_right * support, {"answer": is_right, "support": support}, explanation)
