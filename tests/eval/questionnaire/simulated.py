"""Logs with questions that are out, and answers files as simulated people would send them."""

import json
from pathlib import Path

import numpy as np

from vav_eval.cli.asking import header_for
from vav_eval.elicitation.log import Log
from vav_eval.elicitation.session import Session
from vav_eval.questionnaire.page import with_ids
from vav_eval.world import open_world

WEIGHTS = np.array([50, -1, -50])


def hand_out(path, count, instructions=""):
    """Questions about Island, without the time that it takes to draw them."""
    world = open_world("vav/Island-v0")
    with Log(header_for(world), path) as log:
        questions = with_ids(world, Session(world, log, "random", 0).batch(count), instructions)
        log.add_questions(questions)
    return questions


def wanted(questions, weights=WEIGHTS):
    return [int(np.sign((a.features - b.features) @ weights)) for a, b in questions.values()]


def send(path, questions, name="rater 1", sitting=1, weights=WEIGHTS, time=0, **changes):
    """Every other question was shown the other way round."""
    answers = [
        {
            "question": key,
            "choice": ["equal", "A", "B"][-sign if place % 2 else sign],
            "swapped": bool(place % 2),
            "time": time + place,
        }
        for place, (key, sign) in enumerate(zip(questions, wanted(questions, weights), strict=True))
    ]
    fields = {"format": "vav-answers", "version": 1, "env": "vav/Island-v0", "name": name}
    fields |= {"sitting": f"{sitting:016x}", "answers": answers, **changes}
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(json.dumps(fields, indent=0))
    return Path(path)
