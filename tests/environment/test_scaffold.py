"""The habits that the scaffold and the guide teach."""

import pytest

from envserver.environment.loading import load_environment
from tests.guide import guides_code
from tests.scaffolds import scaffold


@pytest.fixture
def loaded(tmp_path, request):
    folder = scaffold(tmp_path / "mine")
    if request.param == "guide":
        (folder / "environment.py").write_text(guides_code())
    return load_environment(str(folder))


@pytest.mark.parametrize("loaded", ["scaffold", "guide"], indirect=True)
def test_the_test_split_shares_nothing_with_training(loaded):
    train, test = (
        {part for task in loaded.catalog.tasks(split) for part in (task.id, *task.files.values())}
        for split in ("train", "test")
    )
    assert train.isdisjoint(test)


@pytest.mark.parametrize(
    ("loaded", "task_id", "right", "wrong"),
    [
        ("scaffold", "errors", ["2", "The answer is **2**."], ["", "12", "2.5", "1, 2, 3"]),
        ("scaffold", "oldest", ["Grace is the oldest."], ["Ada, Grace, Alan", "Not Grace"]),
        ("guide", "small", ["3\n", "The sum is 3."], ["", "-3", "3 or 4", "2, 3"]),
    ],
    indirect=["loaded"],
)
async def test_a_sentence_is_an_answer_and_a_list_of_guesses_is_not(loaded, task_id, right, wrong):
    environment = object.__new__(loaded.definition)
    environment.task = loaded.catalog.with_id(task_id)
    rewards = [(await environment.verify(answer)).reward for answer in (*right, *wrong)]
    assert rewards == [1] * len(right) + [0] * len(wrong)
