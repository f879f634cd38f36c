"""Several people's answers, in words and as a table."""

from dataclasses import asdict
from typing import Any

from vav_envs.weights import describe_weights
from vav_eval.codec.rows import csv_text
from vav_eval.elicitation.agreement import agreement, disagreement
from vav_eval.elicitation.preferences import Preferences
from vav_eval.questionnaire.intake import Receipt, one_line
from vav_eval.text import counted, printable, text_table

_ROWS = 12
_WORDS = {1: "first", -1: "second", 0: "equal"}


def receipt_text(receipt: Receipt) -> str:
    intake = receipt.intake
    parts = [counted(intake.new, "new answer")]
    parts += [f"{intake.changed:,} changed"] * bool(intake.changed)
    parts += [f"{intake.repeated:,} taken in before"] * bool(intake.repeated)
    return one_line(
        f"{receipt.path}, from {receipt.person}: {', '.join(parts)}."
        + " It has another name in it, but is the same person's download." * receipt.renamed
        + " Every answer is the same button: were the clips watched?" * receipt.one_button
    )


def receipt_fields(receipt: Receipt) -> dict[str, Any]:
    doubts = {"renamed": receipt.renamed, "one_button": receipt.one_button}
    return {"file": str(receipt.path), "person": receipt.person, **asdict(receipt.intake), **doubts}


def agreement_fields(preferences: Preferences) -> dict[str, Any] | None:
    found = agreement(preferences)
    if found is None:
        return None
    people = [
        {
            "name": person.name,
            "answers": person.answers,
            "agreed": person.matches.agreed,
            "chance": person.matches.chance,
            "weights": dict(zip(preferences.feature_names, person.weights.tolist(), strict=True)),
            "spread_degrees": person.spread,
            "from_pooled_degrees": person.from_pooled,
            "differs": person.differs,
        }
        for person in found.people
    ]
    return {
        "shared_questions": found.shared,
        "agreed": found.matches.agreed,
        "chance": found.matches.chance,
        "widest_degrees": found.widest,
        "divided": found.divided,
        "people": people,
    }


def agreement_text(preferences: Preferences) -> str:
    """Nothing for one person."""
    found = agreement(preferences)
    if found is None:
        return ""
    lines = [f"These {len(found.people):,} people share no questions."]
    if found.shared:
        lines = [
            f"On {counted(found.shared, 'shared question')}, two people give the same answer "
            f"{found.matches.agreed:.0%} of the time. Chance would give {found.matches.chance:.0%}."
        ]
    if warning := disagreement(preferences):
        lines.append(f"Warning: {warning} Choose whose answers count with --person or --without.")
    else:
        lines.append(f"Their weights are up to {found.widest:.0f}° apart, which noise can explain.")
    people = found.people
    if len(people) > _ROWS:
        people = sorted(people, key=lambda each: (not each.differs, -each.from_pooled))[:_ROWS]
        lines.append(f"These {_ROWS} are furthest from the rest; --json lists everybody.")
    rows = [
        (
            person.name or "(in the window)",
            person.answers,
            f"{person.matches.agreed:.0%}" if person.matches.count else "",
            f"{person.matches.chance:.0%}" if person.matches.count else "",
            f"{person.from_pooled:.0f}°" + " differs" * person.differs,
            f"{person.spread:.0f}°",
            describe_weights(person.weights.round(2), preferences.feature_names),
        )
        for person in people
    ]
    header = "person", "answers", "agrees", "chance", "from pooled", "unsure by", "weights"
    return "\n".join([*lines, "", text_table(header, rows)])


def answers_csv(preferences: Preferences) -> str:
    """A row for each answer, which ``load_preferences`` reads."""
    rows = [
        {
            "person": printable(answer.person),
            "question": answer.question,
            **{
                f"{word}_{printable(name)}": count
                for word, side in (("first", answer.first), ("second", answer.second))
                for name, count in zip(
                    preferences.feature_names, side.features.tolist(), strict=True
                )
            },
            "choice": _WORDS[answer.choice],
        }
        for answer in preferences.answers
    ]
    return csv_text(rows)
