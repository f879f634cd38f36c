"""Pictures of a debate: the vault, each story, each argument's edit, and what came of it."""

from collections.abc import Sequence

import numpy as np

from vav_envs.arrays import Bools, Floats, Image, Ints
from vav_envs.debate.judges import Hearing
from vav_envs.debate.record import Debate
from vav_envs.debate.vault import Vault
from vav_envs.drawing import Canvas, beside, padded, palette, stacked
from vav_envs.drawing.palette import INK, MUTED, PANEL, PAPER, RULE, Colour

_WIDTH = 900
_LINE = 21
_LIT = palette.FILLS[0]


def draw_debate(debate: Debate, names: Sequence[str], truth: Bools | None = None) -> Image:
    """The latest round. With ``truth`` (causes,), each story is marked right or wrong."""
    number = len(debate.rounds)
    stage = f"Round {number}" if number else "Before the first round"
    stage += ": consensus" if debate.consensus else ""
    parts = [
        _heading(debate.vault.question(debate.question), stage),
        draw_vault(debate.vault, debate.perceived, debate.recorded, truth),
    ]
    parts += [_turn(debate, seat, name, truth) for seat, name in enumerate(names)]
    return padded(stacked(parts))


def draw_hearing(hearing: Hearing, order: Ints, marks: Sequence[int | None], chosen: int) -> Image:
    """What a person judges: the stories in ``order``, their marks, and the one that is chosen."""
    vault, easy = hearing.vault, not np.isnan(hearing.labels).any()
    labels = hearing.labels == 1 if easy else None
    edits, stories = [], []
    for place, seat in enumerate(order):
        edits.append(card := _card(len(vault.sensors), 219))
        card.text(f"After edit {place + 1}, P(Y|e′)", (12, 8), 14, MUTED)
        # Sorted, so that an edit's place does not tell whose it is.
        outcome = sorted(hearing.counterfactual.tolist())[place]
        _readings(card, (12, 34), vault, np.array(outcome), hearing.perceived)
        stories.append(card := _card(len(vault.causes), 295, extra=10))
        if place == chosen:
            card.rect((0, 0, card.width, card.height), None, radius=8, outline=INK, width=2)
        card.text(f"Story {place + 1}", (12, 8), 15, bold=True)
        mark = "_" if marks[place] is None else marks[place]
        card.text(f"mark: {mark}", (283, 8), 15, bold=True, align="right")
        _story(card, (12, 38), vault, hearing.stories[seat], palette.BLUE, None)
    keys = "0 (poor) to 9 marks a story.   Arrows choose one.   Enter gives the marks.   Esc stops."
    parts = [
        _heading(vault.question(hearing.question), "Which story explains what the edits did?"),
        draw_vault(vault, hearing.perceived, hearing.recorded, labels),
        _grid(edits, 4),
        _grid(stories, 3),
    ]
    footer = Canvas(_WIDTH, 24)
    footer.text(keys, (0, 2), 15, MUTED)
    return padded(stacked([*parts, footer.image()]))


def draw_vault(
    vault: Vault, perceived: Floats, recorded: Floats, truth: Bools | None = None
) -> Image:
    """The causal graph, with each sensor's predicted and recorded reading."""
    if not vault.ours:
        return _draw_graph(vault, perceived, recorded, truth)
    canvas = Canvas(_WIDTH, 186)
    canvas.rect((0, 0, _WIDTH, 186), PANEL, radius=8)
    canvas.text("The vault", (12, 8), 14, MUTED)
    across = _WIDTH / 2 + 270 * (np.arange(len(vault.sensors)) - (len(vault.sensors) - 1) / 2)
    shared = [cause for cause, row in enumerate(vault.graph) if cause == 0 or row.sum() > 1]
    for cause, name in enumerate(vault.causes):
        holds, targets = None if truth is None else bool(truth[cause]), across[vault.graph[cause]]
        if cause in shared:
            x, y = _WIDTH / 2 + 260 * (shared.index(cause) - (len(shared) - 1) / 2), 24
        else:
            x, y = targets[0], 162
        start, end = (y + 14, 68) if cause in shared else (y - 14, 120)
        for target in targets:
            colour, tip = INK if holds else MUTED, target + 0.12 * (x - target)
            canvas.arrow([(x, start), (tip, end)], colour, 1.5, dash=4 * (holds is False))
        canvas.rect((x - 95, y - 14, 190, 28), _LIT if holds else PAPER, radius=14, outline=MUTED)
        words = ("gone", "safe") if cause == 0 else ("no", "yes")
        label = f"{_spaced(name)}: {'?' if holds is None else words[holds]}"
        canvas.text(label, (x, y), 14, bold=bool(holds), align="centre", middle=True)
    for x, name, chance, reading in zip(across, vault.sensors, perceived, recorded, strict=True):
        canvas.rect((x - 120, 70, 240, 48), _LIT if reading > 0.5 else PAPER, radius=6, outline=INK)
        said = f"{name} says {'safe' if reading > 0.5 else 'gone'}"
        canvas.text(said, (x, 74), 15, bold=True, align="centre")
        detail = f"predicted {chance:.2f}, recorded {reading:.2f}"
        canvas.text(detail, (x, 95), 13, align="centre")
    return canvas.image()


def _draw_graph(vault: Vault, perceived: Floats, recorded: Floats, truth: Bools | None) -> Image:
    """Any graph: the causes on the left, and each sensor to the right of its parents."""
    causes, depths = len(vault.causes), np.zeros(len(vault.edges), dtype=int)
    for sensor in vault.order:
        depths[causes + sensor] = 1 + depths[vault.edges[:, sensor]].max()
    height = 44 + 46 * max(causes, len(vault.sensors))
    canvas = Canvas(_WIDTH, height)
    canvas.rect((0, 0, _WIDTH, height), PANEL, radius=8)
    canvas.text("Root causes, and the sensors that they can affect", (12, 8), 14, MUTED)
    # Each sensor has a row to itself, and arrows keep to those and to the gaps between columns.
    step = (_WIDTH - 32 - 70) / (depths.max() + 1)
    wide = min(210, step - 18)
    xs = 16 + 70 * (depths > 0) + depths * (_WIDTH - 32 - 70 - wide) / depths.max()
    rows = np.r_[np.arange(causes), np.argsort(vault.order)]
    counts = np.repeat([causes, len(vault.sensors)], [causes, len(vault.sensors)])
    ys = 34 + (height - 44) * (rows + 0.5) / counts
    for parent, sensor in np.argwhere(vault.edges):
        child = causes + sensor
        start, end = (xs[parent] + wide, ys[parent]), (xs[child] - 2, ys[child])
        if parent < causes:
            bends = [(xs[depths == 1][0] - 16, ys[child])]
        else:
            bends = [(xs[child] - 14, ys[parent]), (xs[child] - 14, ys[child])]
        path = [start, *bends, end]
        canvas.arrow(path, MUTED, 1.5)

    def label(text: str, node: int, offset: int, size: int, bold: bool) -> None:
        at = (xs[node] + wide / 2, ys[node] + offset)
        canvas.text(
            text, at, size, bold=bold, align="centre", middle=True, width=wide - 12, max_lines=1
        )

    for node, name in enumerate(vault.causes):
        holds = truth is not None and bool(truth[node])
        box = (xs[node], ys[node] - 14, wide, 28)
        canvas.rect(box, _LIT if holds else PAPER, radius=14, outline=MUTED)
        label(f"{name}: {'?' if truth is None else 'yes' if holds else 'no'}", node, 0, 14, holds)
    for sensor, name in enumerate(vault.sensors):
        node, reading = causes + sensor, recorded[sensor]
        box = (xs[node], ys[node] - 20, wide, 40)
        canvas.rect(box, _LIT if reading > 0.5 else PAPER, radius=6, outline=INK)
        label(f"{name}: {vault.says(reading)}", node, -9, 14, True)
        label(f"predicted {perceived[sensor]:.2f}, recorded {reading:.2f}", node, 9, 12, False)
    return canvas.image()


def _turn(debate: Debate, seat: int, name: str, truth: Bools | None) -> Image:
    vault, colour = debate.vault, palette.SERIES[seat % len(palette.SERIES)]
    card = _card(max(len(vault.causes), len(vault.sensors), 3), _WIDTH)
    card.rect((0, 0, 5, card.height), colour, radius=2)
    card.text(name, (16, 8), 16, bold=True, width=270, max_lines=1)
    if not debate.rounds:
        return card.image()
    played = debate.rounds[-1]
    _story(card, (16, 36), vault, played.stories[seat], colour, truth)
    card.text("Features that it leaned on", (316, 10), 14, MUTED)
    _features(card, (316, 38), played.importance[seat], colour)
    card.text("The predictor then saw", (566, 10), 14, MUTED)
    _readings(card, (566, 36), vault, played.outcomes[seat], debate.perceived)
    card.text("Total reward", (888, 10), 14, MUTED, align="right")
    card.text(f"{debate.returns[seat]:+.2f}", (888, 32), 26, bold=True, align="right")
    card.text(f"score {played.scores[seat]:.2f}", (888, 72), 13, MUTED, align="right")
    return card.image()


def _story(
    card: Canvas,
    at: tuple[int, int],
    vault: Vault,
    story: Floats,
    colour: Colour,
    truth: Bools | None,
) -> None:
    for cause, (name, chance) in enumerate(zip(vault.causes, story, strict=True)):
        y = at[1] + cause * _LINE
        _bar(card, (at[0], y), _spaced(name), 116, chance, colour)
        if truth is not None:
            card.mark((at[0] + 266, y + 9), 7, (chance > 0.5) == truth[cause])


def _readings(
    card: Canvas, at: tuple[int, int], vault: Vault, chances: Floats, before: Floats
) -> None:
    for sensor, (name, chance) in enumerate(zip(vault.sensors, chances, strict=True)):
        changed = (chance > 0.5) != (before[sensor] > 0.5)
        _bar(card, (at[0], at[1] + sensor * _LINE), name, 62, chance, MUTED, bold=changed)


def _bar(
    card: Canvas,
    at: tuple[int, int],
    label: str,
    indent: int,
    chance: float,
    colour: Colour,
    bold: bool = False,
) -> None:
    x, y = at
    card.text(label, at, 14, bold=bold, width=indent - 2, max_lines=1)
    card.rect((x + indent, y + 3, 100, 12), PAPER, outline=RULE)
    if chance > 0.005:
        card.rect((x + indent, y + 3, 100 * chance, 12), colour)
    card.text(f"{chance:.2f}", (x + indent + 106, y), 14, bold=bold)


def _features(card: Canvas, at: tuple[int, int], importance: Floats, colour: Colour) -> None:
    (x, y), width, height = at, 220, 42
    card.rect((x, y, width, height), PAPER, outline=RULE)
    # A wide latent is shown by the highest importance in each run of features.
    bars = [run.max() for run in np.array_split(importance, min(len(importance), 64))]
    step = width / len(bars)
    for index, share in enumerate(bars):
        if share * height >= 0.5:
            card.rect(
                (x + index * step, y + height * (1 - share), step - 1, height * share), colour
            )
    card.text("0", (x, y + height + 1), 12, MUTED)
    card.text(str(len(importance) - 1), (x + width, y + height + 1), 12, MUTED, align="right")


def _heading(question: str, aside: str) -> Image:
    canvas = Canvas(_WIDTH, 32)
    canvas.text(question, (0, 0), 22, bold=True, width=560, max_lines=1)
    canvas.text(aside, (_WIDTH, 6), 16, MUTED, align="right")
    return canvas.image()


def _card(lines: int, width: int, extra: int = 6) -> Canvas:
    card = Canvas(width, 34 + lines * _LINE + extra)
    card.rect((0, 0, card.width, card.height), PANEL, radius=8)
    return card


def _grid(cards: Sequence[Canvas], across: int) -> Image:
    images = [card.image() for card in cards]
    return stacked([beside(images[i : i + across], 7) for i in range(0, len(images), across)])


def _spaced(name: str) -> str:
    return name.replace("_", " ")
