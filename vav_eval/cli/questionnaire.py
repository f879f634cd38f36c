"""The part of ``vav elicit`` that writes a page of questions, and takes in its answers."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vav_envs.errors import InputError
from vav_envs.files import write_atomically
from vav_eval.cli.asking import header_for
from vav_eval.cli.output import print_note

if TYPE_CHECKING:
    from vav_envs.planning import Source
    from vav_eval.elicitation import Preferences
    from vav_eval.questionnaire.intake import Receipt
    from vav_eval.world import World

QUESTIONS = 20


def take_files(path: Path, files: Sequence[Path], same_people: Sequence[str]) -> list["Receipt"]:
    from vav_eval.elicitation.loading import read_log
    from vav_eval.elicitation.log import Log
    from vav_eval.questionnaire.intake import read_files, take_in

    with Log(read_log(path).header, path) as log:
        if log.contents.cut_off:
            print_note(f"The last line of {path} was cut off. Give the earlier files again too.")
        return take_in(log, read_files(files), same_people)


def write_page(
    page: Path,
    path: Path,
    world: "World",
    source: "Source",
    known: "Preferences",
    count: int,
    method: str,
    seed: int,
    instructions: str,
) -> dict[str, Any]:
    """The questions that say most after the ``known`` answers. The log at ``path`` keeps them."""
    from vav_eval.elicitation.log import Log
    from vav_eval.elicitation.session import Session
    from vav_eval.questionnaire.page import questionnaire, with_ids

    header = header_for(world)
    if path.expanduser().exists():
        Log(header, path).close()  # Whatever is wrong with it is said before the long work.
    draft = Log(header)
    draft.contents.answers += known.answers
    draft.add_agents(known.agent_names)
    session = Session(world, draft, method, seed, source)
    questions = with_ids(world, session.batch(count), instructions)
    if not questions:
        raise InputError(
            f"Every question about {world.name} has an answer. To ask more people, send them a "
            "page that you have already."
        )
    if len(questions) < count:
        print_note(f"{world.name} has only {len(questions):,} left to ask.")
    if len(known) and session.has_enough():
        print_note("More answers would add little.")
    content = questionnaire(world, questions, instructions).encode()
    # The log first, so that no page is ever out whose answers it would refuse.
    with Log(header, path) as log:
        log.add_agents(draft.contents.agents)
        log.add_questions(questions)
    write_atomically(page, content)
    return {"file": str(page), "questions": len(questions), "bytes": len(content)}
