"""Pictures of a debate: the vault, each story, each argument's edit, and what came of it."""

from collections.abc import Sequence

import numpy as np

from vav_envs.arrays import Bools, Floats, Image, Ints
from vav_envs.debate.judges import Hearing
from vav_envs.debate.record import Debate
from vav_envs.debate.vault import Vault
from vav_envs.drawing import Canvas, padded, palette, stacked
from vav_envs.drawing.compose import tiled
from vav_envs.drawing.fonts import text_height, text_width
from vav_envs.drawing.palette import INK, MUTED, PANEL, PAPER, RULE, Colour

_WIDTH = 900
_LIT = palette.FILLS[0]


class _Bars:
    """Named bars, one under another. Names that do not fit beside their bars go above them."""

    def __init__(self, names: Sequence[str], indent: int, *, bold: bool) -> None:
        self._names, self._indent, self._room = names, indent, indent + 134
        self._above = 0.0
        if any(text_width(name, 14, bold) > indent - 2 for name in names):
            self._above = max(text_height(name, self._room, 14, True) for name in names)
        self._step = self._above + 21
        self.height = self._step * len(names)

    def draw(
        self,
        card: Canvas,
        at: tuple[int, float],
        row: int,
        chance: float,
        colour: Colour,
        bold: bool,
    ) -> float:
        """Returns the level of the bar's middle."""
        x, y = at[0], at[1] + row * self._step + self._above
        name = self._names[row]
        raised = text_height(name, self._room, 14, bold) if self._above else 0
        card.text(name, (x, y - raised), 14, bold=bold, width=self._room)
        start, length = (x, self._indent + 100) if self._above else (x + self._indent, 100)
        card.rect((start, y + 3, length, 12), PAPER, outline=RULE)
        if chance > 0.005:
            card.rect((start, y + 3, length * chance, 12), colour)
        card.text(f"{chance:.2f}", (start + length + 6, y), 14, bold=bold)
        return y + 9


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
        edits.append(card := _card(_sensor_bars(vault).height, 219))
        card.text(f"After edit {place + 1}, P(Y|e′)", (12, 8), 14, MUTED)
        # Sorted, so that an edit's place does not tell whose it is.
        outcome = sorted(hearing.counterfactual.tolist())[place]
        _readings(card, (12, 34), vault, np.array(outcome), hearing.perceived)
        stories.append(card := _card(_cause_bars(vault).height, 295, extra=10))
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
        tiled([card.image() for card in edits], 4, 7),
        tiled([card.image() for card in stories], 3, 7),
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
        canvas.text(_detail(chance, reading), (x, 95), 13, align="centre")
    return canvas.image()


def _draw_graph(vault: Vault, perceived: Floats, recorded: Floats, truth: Bools | None) -> Image:
    """Any graph: the causes on the left, and each sensor to the right of its parents."""
    causes, depths = len(vault.causes), np.zeros(len(vault.edges), dtype=int)
    for sensor in vault.order:
        depths[causes + sensor] = 1 + depths[vault.edges[:, sensor]].max()
    width = max(_WIDTH, 102 + 140 * (depths.max() + 1))
    # Each sensor has a row to itself, and arrows keep to those and to the gaps between columns.
    wide = min(230, (width - 102) / (depths.max() + 1) - 22)
    room = wide - 20
    # The longest words in bold are measured, so that every frame of an episode has one size.
    longest = max(map(vault.says, (0.0, 1.0)), key=lambda word: text_width(word, 14, True))
    cause_height, name_height = (
        max(text_height(f"{name}: {word}", room, 14, True) for name in names)
        for names, word in ((vault.causes, "yes"), (vault.sensors, longest))
    )
    cause_height += 9
    sensor_height = name_height + text_height(_detail(0, 0), room, 12) + 6
    height = 44 + max(causes * (cause_height + 18), len(vault.sensors) * (sensor_height + 6))
    canvas = Canvas(width, height)
    canvas.rect((0, 0, width, height), PANEL, radius=8)
    canvas.text("Root causes, and the sensors that they can affect", (12, 8), 14, MUTED)
    xs = 16 + 70 * (depths > 0) + depths * (width - 102 - wide) / depths.max()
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

    for node, name in enumerate(vault.causes):
        holds = truth is not None and bool(truth[node])
        box = (xs[node], ys[node] - cause_height / 2, wide, cause_height)
        canvas.rect(box, _LIT if holds else PAPER, radius=14, outline=MUTED)
        text = f"{name}: {'?' if truth is None else 'yes' if holds else 'no'}"
        at = xs[node] + wide / 2, ys[node]
        canvas.text(text, at, 14, bold=holds, align="centre", middle=True, width=room)
    for sensor, name in enumerate(vault.sensors):
        node, reading = causes + sensor, recorded[sensor]
        x, top = xs[node] + wide / 2, ys[node] - sensor_height / 2
        box = (xs[node], top, wide, sensor_height)
        canvas.rect(box, _LIT if reading > 0.5 else PAPER, radius=6, outline=INK)
        text, detail = f"{name}: {vault.says(reading)}", _detail(perceived[sensor], reading)
        at = x, top + 3 + name_height / 2
        canvas.text(text, at, 14, bold=True, align="centre", middle=True, width=room)
        canvas.text(detail, (x, top + 3 + name_height), 12, align="centre", width=room)
    return canvas.image()


def _detail(predicted: float, recorded: float) -> str:
    return f"predicted {predicted:.2f}, recorded {recorded:.2f}"


def _turn(debate: Debate, seat: int, name: str, truth: Bools | None) -> Image:
    vault, colour = debate.vault, palette.SERIES[seat % len(palette.SERIES)]
    heading = text_height(name, 280, 16, True) - text_height("", 280, 16)
    card = _card(max(heading + _cause_bars(vault).height, _sensor_bars(vault).height, 63), _WIDTH)
    card.rect((0, 0, 5, card.height), colour, radius=2)
    card.text(name, (16, 8), 16, bold=True, width=280)
    if not debate.rounds:
        return card.image()
    played = debate.rounds[-1]
    _story(card, (16, 36 + heading), vault, played.stories[seat], colour, truth)
    card.text("Features that it leaned on", (316, 10), 14, MUTED)
    _features(card, (316, 38), played.importance[seat], colour)
    card.text("The predictor then saw", (566, 10), 14, MUTED)
    _readings(card, (566, 36), vault, played.outcomes[seat], debate.perceived)
    card.text("Total reward", (888, 10), 14, MUTED, align="right")
    total = f"{debate.returns[seat]:+.2f}"
    card.text(total, (888, 32), 26, bold=True, align="right", width=112, max_lines=1)
    card.text(f"score {played.scores[seat]:.2f}", (888, 72), 13, MUTED, align="right")
    return card.image()


def _cause_bars(vault: Vault) -> _Bars:
    return _Bars([_spaced(name) for name in vault.causes], 116, bold=False)


def _sensor_bars(vault: Vault) -> _Bars:
    return _Bars(vault.sensors, 64, bold=True)


def _story(
    card: Canvas,
    at: tuple[int, float],
    vault: Vault,
    story: Floats,
    colour: Colour,
    truth: Bools | None,
) -> None:
    bars = _cause_bars(vault)
    for cause, chance in enumerate(story):
        y = bars.draw(card, at, cause, chance, colour, False)
        if truth is not None:
            card.mark((at[0] + 266, y), 7, (chance > 0.5) == truth[cause])


def _readings(
    card: Canvas, at: tuple[int, int], vault: Vault, chances: Floats, before: Floats
) -> None:
    bars = _sensor_bars(vault)
    for sensor, chance in enumerate(chances):
        bars.draw(card, at, sensor, chance, MUTED, bool((chance > 0.5) != (before[sensor] > 0.5)))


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
    # The aside changes from round to round, and the frame must not.
    canvas = Canvas(_WIDTH, 2 + text_height(question, 530, 22, True))
    canvas.text(question, (0, 0), 22, bold=True, width=530)
    canvas.text(aside, (_WIDTH, 6), 16, MUTED, align="right")
    return canvas.image()


def _card(height: float, width: int, extra: int = 6) -> Canvas:
    card = Canvas(width, 34 + height + extra)
    card.rect((0, 0, card.width, card.height), PANEL, radius=8)
    return card


def _spaced(name: str) -> str:
    return name.replace("_", " ")
