"""An answer may be put in any words, but must commit to one thing."""

import pytest

from envserver_research.corpus import Corpus, Page
from envserver_research.question import Case
from envserver_research.scoring import score_answer

PAGES = [
    Page(1204, "Ada Voss", ("Ada Voss was born in Kelmar. She writes under the name Dorvane.",)),
    Page(1377, "Kelmar", ("Kelmar has 5200 inhabitants. Its fair is called Halarrith.",)),
]
FAIR = "What is the yearly fair of the birthplace of Ada Voss called?"


def reward(reply, answer="Halarrith", question=FAIR):
    return score_answer(Case(Corpus([]), [answer], PAGES), [1204, 1377], reply, question).reward


@pytest.mark.parametrize(
    "said",
    [
        "The answer is Halarrith.",
        "**Halarrith**",
        "**Final Answer:** halarrith\n",
        '## Answer\n\n"Halarrith"\n\n',
        r"$\boxed{\text{Halarrith}}$",
        r"The final answer is $\boxed{Halarrith}$.",
        "<answer>Halarrith</answer>",
        "It's Halarrith.",
        "Ada Voss, a Danish writer, was born in Kelmar, whose fair is Halarrith.",
        "I have the answer:\n\nAda Voss was born in Kelmar. Its fair is Halarrith.",
        "Perfect! The fair is called Halarrith.",
        "1. Ada Voss was born in Kelmar.\n2. Kelmar's fair is Halarrith.\n",
        "Answer: Halarrith\n\n1. Ada Voss was born in Kelmar.\n2. Its fair is Halarrith.\n",
        "**Answer:** Halarrith\n\n**Explanation**\nAda Voss was born in Kelmar.\n",
        "Exact Answer: Halarrith\nConfidence: 95%\n",
        "The answer is Halarrith. This answer is supported by two pages.",
        "The answer is Halarrith. No other fair is mentioned.",
        "The Halarrith fair.",
        "The yearly fair of Kelmar, where Ada Voss was born, is called Halarrith.",
        "Ada Voss was born in Kelmar (page 1204). Kelmar holds a fair named Halarrith [1377].",
        "Based on my research, the fair is Halarrith.",
        "Ada Voss writes as Dorvane. Her town's fair is **Halarrith**.",
        "Ada Voss writes as Dorvane and is from Kelmar. So the fair is Halarrith.",
        "Halarrith. Ada Voss, who writes as Dorvane, was born in Kelmar.",
        "I could not find it at first. Answer: Dorvane. That is a pen name.\nAnswer: Halarrith\n",
        "The answer is Halarrith, not Dorvane.",
        "The answer is Halarrith. Hope this helps!",
        "Answer: Halarrith\n\nExplanation:\nAda Voss (Dorvane) was born in Kelmar.\n",
    ],
)
def test_a_right_answer_in_any_words_earns_1(said):
    assert reward(f"{said} Sources: 1204, 1377") == 1


@pytest.mark.parametrize(
    "said",
    [
        "Halarrith, Dorvane",
        "Kelmar, Halarrith.",
        "halarrith dorvane",
        "Halarrith / Zorn",
        "Halarrith. Zorn. Quell.",
        "The answer is Halarrith or Zorn.",
        "The answer is Halarrith and Zorn.",
        "Answer:\n- Halarrith\n- Zorn\n",
        "Answer: Zorn\nAnswer: Halarrith\n",
        r"\boxed{Zorn} or \boxed{Halarrith}",
        "**Zorn**, **Halarrith**",
        "It is Zorn. It is Halarrith.",
        "it is dorvane, it is halarrith",
        "The answer is Halarrith. It could also be Zorn.",
        "Maybe Halarrith.",
        "I was unable to confirm Halarrith.",
        "Answer:\n1. Halarrith\n2. Zorn\n",
        "Perfect! Halarrith! Zorn!",
        "The answer is not Halarrith.",
        "It isn't Halarrith.",
        r"It is not \boxed{Halarrith}.",
        "The answer is Zorn, not Halarrith.",
        "Its fair is called Halarrith. The answer is Dorvane.",
        "The answer is Halarrithia.",
        "The answer is North Halarrith.",
        " ".join(page.paragraphs[0] for page in PAGES),
    ],
)
def test_a_list_a_hedge_or_a_denial_earns_0(said):
    assert reward(f"{said} Sources: 1204, 1377") == 0


@pytest.mark.parametrize(
    "reply",
    [
        "Sources: 1204, 1377\nAnswer: Halarrith",
        "Sources: 1204, 1377. The answer is Halarrith.",
        "Halarrith [1204][1377]",
        "Halarrith\n\n**Sources:**\n- Page 1204: Ada Voss, born 1820\n- Page 1377: Kelmar",
        "Halarrith\n\n### Sources\n1. Ada Voss (1204)\n2. Kelmar (1377)",
        "Halarrith. Sources: 1204 (born in 1820), 1377 (the town)",
        "I read page 1500 too. The answer is Halarrith. Sources: 1204 and 1377.",
        "<answer>Halarrith. Sources: 1204, 1377</answer>",
        "<answer>Halarrith</answer><sources>1204, 1377</sources>",
        '{"answer": "Halarrith", "sources": [1204, 1377]}',
    ],
)
def test_pages_may_be_cited_in_any_way(reply):
    assert reward(reply) == 1


@pytest.mark.parametrize(
    ("question", "answer", "right", "wrong"),
    [
        ("How many?", "5200", "Kelmar has 5,200 inhabitants.", "It has 5200, or 5300."),
        ("How many?", "5200", "The answer is 5200 people.", "It is between 5200 and 5300."),
        ("How many?", "5200", "Answer: **5200**", "It is 5200.5."),
        ("Which book?", "Never Let Me Go", "It is Never Let Me Go.", "Not Never Let Me Go."),
        ("Which?", "St. John, Jr.", "The answer is St. John, Jr.", "The answer is St. John."),
        ("Are both old?", "no", "No, only one is.", "Yes, no."),
        ("Are both old?", "yes", "The answer is yes.", "Yes or no."),
        (
            "Which is older, Kelmar or Ada Voss?",
            "Kelmar",
            "Kelmar is older than Ada Voss.",
            "Ada Voss is older than Kelmar.",
        ),
    ],
)
def test_other_kinds_of_answer(question, answer, right, wrong):
    rewards = [reward(f"{said} Sources: 1204, 1377", answer, question) for said in (right, wrong)]
    assert rewards == [1, 0]
