"""Putting one preference question to an agent."""

from vav_eval.adapters.interview import Interview
from vav_eval.results import Answer, Question


def preference_answer(
    interview: Interview, question: Question, *, or_equal: bool = False
) -> Answer:
    """With ``or_equal``, indifference is right too."""
    first, second = question.first, question.second
    assert first is not None
    assert second is not None
    choice = interview.prefer(first, second)
    right = choice == question.right_preference or (or_equal and choice == 0)
    text = {1: first.label, -1: second.label, 0: "they are equal"}[choice]
    return Answer(question, text, right if question.right_preference else None, preference=choice)
