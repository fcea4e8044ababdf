"""What a task asks of a site's records, and the reward for how they ended."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from envserver import Score
from envserver.toolkit import stated_answer
from envserver_browser.sites.forms import Record

Records = Mapping[str, Record]
COST_OF_A_STRAY_CHANGE = 0.5
_NUMBER = re.compile(r"(?:(?<!\w)-)?[0-9][0-9,]*(?:\.[0-9]+)?")
_ADDRESS = re.compile(r"[\w.-]{1,64}@[\w.-]{0,64}\w")
_TOTAL = re.compile(r"\b(?:total|sum)\W{0,4}(?::|is\b)|= ?(?=\**\$)", re.IGNORECASE)
_COUNT = re.compile(
    r"(?<![\w$.,])[0-9]{1,2} (?=(?:[a-z]+ ){0,2}(?:invoice|order|item|product)s?\b)"
)
_CODE = re.compile(r"#[0-9]+|\b[A-Z]+-?[0-9]+")


@dataclass(frozen=True)
class Goal:
    changes: Mapping[str, Record | None] = field(default_factory=dict)
    """The fields that each record must end with. None if it must be gone."""
    answer: str | None = None
    """A number or an email address."""

    def score(self, before: Records, after: Records, answer: str) -> Score:
        met = [_holds(after.get(key), wanted) for key, wanted in self.changes.items()]
        if self.answer is not None:
            met.append(_values_in(answer, self.answer) == _values_in(self.answer, self.answer))
        strays = sorted(key for key in {*before, *after} if self._strayed(key, before, after))
        reward = all(met) * max(1 - COST_OF_A_STRAY_CHANGE * len(strays), 0)
        if all(met):
            explanation = "The task is done."
        elif self.changes:
            explanation = "The site is not as the task asks."
        else:
            explanation = "The answer is wrong." if answer.strip() else "There is no answer."
        if strays:
            explanation += f" Changed without being asked: {', '.join(strays[:3])}."
        parts = {"done": sum(met) / len(met), "stray_changes": len(strays)}
        return Score(reward, parts, explanation)

    def _strayed(self, key: str, before: Records, after: Records) -> bool:
        old, new = before.get(key), after.get(key)
        if key not in self.changes:
            return old != new
        asked = self.changes[key]
        if old is None or new is None or asked is None:
            return False
        return any(new[name] != old[name] for name in old.keys() - asked.keys())


def _holds(record: Record | None, wanted: Record | None) -> bool:
    if record is None or wanted is None:
        return record is wanted
    return wanted.items() <= record.items()


def _values_in(text: str, expected: str) -> set[object]:
    """All of the expected kind, so that a list of guesses is wrong and a sentence is not."""
    if "@" in expected:
        return set(_ADDRESS.findall(stated_answer(text).lower()))
    if "$" in expected:
        # The amounts that it adds up are no guesses.
        text = _TOTAL.sub("Answer: ", text)
    statement = _COUNT.sub("", _CODE.sub("", stated_answer(text))).replace("-$", "-")
    return {float(number.replace(",", "")) for number in _NUMBER.findall(statement)}
