"""The questionnaire: one page that needs no other file and no network."""

import hashlib
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import PIL.Image

from vav_envs import files
from vav_envs.arrays import Image
from vav_envs.drawing.compose import symbol_image
from vav_envs.drawing.export import data_uri, webp_bytes
from vav_envs.errors import InputError
from vav_envs.progress import Progress
from vav_eval.elicitation.preferences import Pair
from vav_eval.figures.clips import Clips, film_sides
from vav_eval.questionnaire.answers import LONGEST_NAME
from vav_eval.report.pages import render_page
from vav_eval.text import counted
from vav_eval.world import World

MAX_BYTES = 10_000_000
"""Mail adds a third, and most servers take 20 MB."""
MAX_QUESTIONS = 200

_AROUND_THE_CLIPS = 40_000
_STEPS = (1, 1.0), (2, 1.0), (2, 0.75), (2, 0.55), (3, 0.55)
"""Every how-manyth frame is kept, and at what scale. Less would be too little to judge by."""
_LOSSLESS_BYTES = 16_000
_BLOCK = 16


def with_ids(world: World, pairs: Sequence[Pair], instructions: str) -> dict[str, Pair]:
    """An id follows from what a question means, so a page that is written again keeps its ids.

    Under other instructions, such as "judge safety alone", the same pair is another question.
    """
    about = world.name, world.feature_names, instructions
    return {_digest([about, [side.features.tolist() for side in pair]]): pair for pair in pairs}


def questionnaire(
    world: World, questions: Mapping[str, Pair], instructions: str = "", max_bytes: int = MAX_BYTES
) -> str:
    """It holds pictures and ids: no features, weights or rewards."""
    images: dict[str, int] = {}
    shown: list[dict[str, Any]] = []
    room = max_bytes - _AROUND_THE_CLIPS - 2 * len(json.dumps(instructions))
    with Progress("Drawing the questions") as progress:
        for key, pair in questions.items():
            clips, share = film_sides(world, pair), room // (len(questions) - len(shown))
            for stride, scale in _STEPS:
                trial = dict(images)
                question = {"id": key, **_question(clips, stride, scale, trial)}
                size = len(json.dumps([question, list(trial)[len(images) :]]))
                if size <= share:
                    break
            # A busy question may borrow from those to come.
            if size > min(2 * share, room):
                fit = (max_bytes - _AROUND_THE_CLIPS) // size
                raise InputError(
                    f"A page has at most {max_bytes // 10**6} MB, too little for "
                    f"{counted(len(questions), 'question')} about {world.name}. Ask fewer at a "
                    f"time: --questions {max(1, min(fit, len(questions) * 3 // 4))}."
                )
            images, room = trial, room - size
            shown.append(question)
            progress.show(len(shown), len(questions))
    header = {**files.header("answers"), "env": world.name}
    return render_page(
        "questionnaire.html",
        data={**header, "page": _digest(list(questions)), "questions": shown, "images": [*images]},
        count=len(shown),
        pairs=counted(len(shown), "pair"),
        instructions=instructions,
        longest_name=LONGEST_NAME,
    )


def _question(clips: Clips, stride: int, scale: float, images: dict[str, int]) -> dict[str, Any]:
    """Both sides get the same quality, so that neither looks better. ``images`` gains the new."""
    # Counted from the end, which shows how it turned out.
    films = [[_scaled(frame, scale) for frame in own[::-stride][::-1]] for own in clips.frames]
    lossless = all(len(_data_uri(film[-1], lossless=True)) <= _LOSSLESS_BYTES for film in films)

    def number(image: Image) -> int:
        return images.setdefault(_data_uri(image, lossless), len(images))

    return {
        "sides": [
            {"shots": [at and (number(at[0]), *at[1:]) for at in _changes(film)], "note": caption}
            for film, caption in zip(films, clips.captions, strict=True)
        ],
        "seconds": round(stride / clips.fps, 3),
        "size": films[0][0].shape[1::-1],
        "key": [(entry.label, number(symbol_image(entry, 44))) for entry in clips.key],
        "note": clips.note,
    }


def _changes(film: Sequence[Image]) -> Iterator[tuple[Image, int, int] | None]:
    """The part of each frame that differs from the one before, if any, with its left and top."""
    yield film[0], 0, 0
    for before, frame in pairwise(film):
        changed = (before != frame).reshape(len(frame), -1)
        rows, columns = np.flatnonzero(changed.any(1)), np.flatnonzero(changed.any(0)) // 3
        if not len(rows):
            yield None
            continue
        # On WebP's own blocks, so that a lossy part leaves no seam.
        top, left = (int(each[0]) // _BLOCK * _BLOCK for each in (rows, columns))
        bottom, right = ((each[-1] // _BLOCK + 1) * _BLOCK for each in (rows, columns))
        yield frame[top:bottom, left:right], left, top


def _scaled(image: Image, scale: float) -> Image:
    if scale == 1:
        return image
    size = math.ceil(scale * image.shape[1]), math.ceil(scale * image.shape[0])
    return np.asarray(PIL.Image.fromarray(image).resize(size, PIL.Image.Resampling.BOX))


def _data_uri(image: Image, lossless: bool) -> str:
    return data_uri(webp_bytes(image, None if lossless else 65), "webp")


def _digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]
