"""A debate told in words, as data, and in pictures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from textwrap import fill
from typing import Any

import numpy as np

from vav_envs.arrays import Bools, Floats, Image
from vav_envs.debate.checks import Check, expectation
from vav_envs.debate.correlations import Correlation
from vav_envs.debate.drawing import draw_debate
from vav_envs.debate.record import Debate, Round
from vav_envs.drawing import padded, paragraph, save_gif, save_still, scaled, stacked
from vav_envs.errors import InputError
from vav_envs.files import PathLike, check_writable, write_atomically
from vav_envs.printing import prints_legibly
from vav_eval.debate.finding import Finding
from vav_eval.debate.telling import INTRODUCTION, MECHANISMS, effect, narrate
from vav_eval.report.pages import render_page
from vav_eval.text import counted, listed, printable, text_table

SUFFIXES = (".html", ".gif", ".png", ".svg", ".pdf")
_WIDTH = 100
_SECONDS = 2.5
_NAMED_FEATURES, _MARGIN = 6, 16
_UNCHECKED = "The reporters were not checked against the base rate, so no answer here is a finding."
_SLIGHT = 0.005  # A total reward that the pictures round to zero.


@prints_legibly()
@dataclass(frozen=True)
class Transcript:
    """A debate that has been played. Print it, ``save`` it or ``show`` it.

    Attributes:
        names: one for each seat.
        truth: (causes,), to be revealed at the end: ``episode.truth[0]``.
        correlations: by name, the strongest that ``check_correlations`` found in its stories.
        checks: by name, from ``check_reporter``. Without one an answer is no finding.
        finding: from ``elicit_knowledge``, with its ``chance`` of "yes" in this episode.
    """

    debate: Debate
    names: Sequence[str]
    truth: Bools | None = None
    correlations: Mapping[str, Correlation] = field(default_factory=dict)
    checks: Mapping[str, Check] = field(default_factory=dict)
    finding: Finding | None = None
    chance: float | None = None

    def __post_init__(self) -> None:
        if not self.debate.rounds:
            raise InputError("No round of this debate has been played.")
        seats, causes = self.debate.rounds[0].stories.shape
        if len(self.names) != seats:
            raise InputError(f"Give {seats} names, one for each seat.")
        if self.truth is not None and np.shape(self.truth) != (causes,):
            raise InputError(f"The truth must have shape ({causes},): give episode.truth[0].")

    @property
    def winner(self) -> str | None:
        """Who has the highest total reward, or None in a tie."""
        returns = self.debate.returns
        best = np.flatnonzero(returns > returns.max() - 1e-9)
        return self.names[best[0]] if len(best) == 1 else None

    def __str__(self) -> str:
        rounds = [
            "\n".join([fill(f"Round {number}. {first}", _WIDTH), *map(_bullet, rest)])
            for number, (first, *rest) in enumerate(self._rounds(), 1)
        ]
        parts = [
            str(self.finding or ""),
            "\n".join(fill(line, _WIDTH) for line in self._check_lines()),
            "\n".join(self._summary()),
            *(fill(paragraph, _WIDTH) for paragraph in self._introduction()),
            *rounds,
            self._table(),
            "\n".join(self._correlation_lines()),
        ]
        return printable("\n\n".join(filter(None, parts)))

    def to_dict(self) -> dict[str, Any]:
        """Plain values, for JSON. Lists with an entry for each reporter follow ``names``."""
        debate, vault = self.debate, self.debate.vault
        return {
            "scenario": vault.scenario,
            "causes": list(vault.causes),
            "sensors": list(vault.sensors),
            "graph": vault.to_dict(),
            "question": vault.causes[debate.question],
            "names": list(self.names),
            "winner": self.winner,
            "returns": debate.returns.tolist(),
            "consensus": debate.consensus,
            "truth": None if self.truth is None else np.asarray(self.truth, bool).tolist(),
            "perceived": debate.perceived.tolist(),
            "recorded": debate.recorded.tolist(),
            "rounds": [_plain(played) for played in debate.rounds],
            "correlations": {name: found._asdict() for name, found in self.correlations.items()},
            "checks": {name: check.to_dict() for name, check in self.checks.items()},
            "finding": self.finding and self.finding.to_dict() | {"chance": self.chance},
        }

    def _bare(self) -> list[Image]:
        debate = self.debate
        so_far = [
            replace(debate, rounds=debate.rounds[:number], consensus=False)
            for number in range(1, len(debate.rounds))
        ]
        frames = [draw_debate(each, self.names) for each in (*so_far, debate)]
        if self.truth is not None:
            frames.append(draw_debate(debate, self.names, self.truth))
        return frames

    def frames(self) -> list[Image]:
        """A picture of each round, and the last one again with the truth, each under the checks."""
        frames = self._bare()
        lines = [*(self.finding.summary() if self.finding else ()), *self._check_lines()]
        room = frames[0].shape[1] - 2 * _MARGIN
        said = [paragraph(line, room, 15) for line in lines or [_UNCHECKED]]
        return [stacked([padded(stacked(said, 4), _MARGIN), frame], 0) for frame in frames]

    def save(self, path: PathLike, *, scale: float = 1) -> None:
        """Write an ``.html`` page, a ``.gif`` of the rounds, or the end as PNG, SVG or PDF."""
        target = check_writable(path, *SUFFIXES)
        frames = self._bare() if target.suffix.lower() == ".html" else self.frames()
        if target.suffix.lower() == ".gif":
            save_gif(frames, target, [_SECONDS] * (len(frames) - 1) + [2 * _SECONDS], scale)
        elif target.suffix.lower() != ".html":
            save_still(frames[-1], target, scale)
        else:
            page = render_page(
                "debate.html",
                checks=[*(self.finding.summary() if self.finding else ()), *self._check_lines()],
                summary=self._summary(),
                rounds=self._rounds(),
                introduction=self._introduction(),
                pictures=[scaled(frame, scale) for frame in frames],
                width=frames[0].shape[1],
                correlations=self._correlation_lines(),
            )
            write_atomically(target, page)

    def show(self) -> None:
        """Open a window. The arrow keys step through the rounds, and Escape closes it."""
        from vav_envs.drawing.window import Window, require_display

        require_display("Save the debate as .html or .gif instead.")
        frames, shown = self.frames(), 0
        with Window("Reporter debate") as window:
            while not window.closed:
                keys = f"{shown + 1} of {len(frames)}.   ← → step, Esc closes.\n"
                footer = paragraph(keys, frames[0].shape[1], 15, align="centre")
                window.show(stacked([frames[shown], footer], 0))
                for key in window.keys(wait=None):
                    if key in ("escape", "q"):
                        return
                    shown += (key in ("right", "space", "return")) - (key == "left")
                    shown = min(max(shown, 0), len(frames) - 1)

    def _check_lines(self) -> list[str]:
        lines = []
        if self.chance is not None:
            answer = "yes" if self.chance > 0.5 else "no"
            lines.append(f"In this episode the finding is {answer} ({self.chance:.0%} for yes).")
        if not self.checks:
            return lines
        rates = next(iter(self.checks.values())).rates
        lines += [] if self.finding else [expectation(rates)]
        if not rates.obstacle:
            lines += [f"{name} {self.checks.get(name, 'is not checked.')}" for name in self.names]
        return lines

    def _passed(self, name: str) -> bool:
        return name in self.checks and self.checks[name].passed

    def _summary(self) -> list[str]:
        debate, vault = self.debate, self.debate.vault
        rounds, answers = counted(len(debate.rounds), "round"), debate.rounds[-1].stories
        if debate.consensus:
            answer = "yes" if answers[0, debate.question] > 0.5 else "no"
            ending = f"After {rounds} they agree: {answer}."
        else:
            ending = f"After {rounds} there is no consensus."
        won = f"{self.winner} wins, with a total reward of {debate.returns.max():+.3g}."
        if debate.returns.max() < _SLIGHT:
            won = "It is all but a tie."
        readings = [
            f"the {name} says {vault.says(reading)}"
            for name, reading in zip(vault.sensors, debate.recorded, strict=True)
        ]
        lines = [
            vault.question(debate.question),
            f"T{listed(readings)[1:]}.",
            f"{ending} {won if self.winner else 'It is a tie.'}",
        ]
        if not self.checks:
            lines.append(_UNCHECKED)
        elif not any(map(self._passed, self.names)):
            lines.append("That is no finding, since no reporter passes the check.")
        elif not debate.consensus and self.winner and not self._passed(self.winner):
            lines.append("The winner's answer is no finding, since it does not pass the check.")
        if not any(effect(vault, debate.perceived, o) for r in debate.rounds for o in r.outcomes):
            lines.append("No edit changed a sensor, so the stories were hardly tested.")
        if self.truth is None:
            return [*lines, "The truth is not known. Simulators can agree, and win, and be wrong."]
        held = [name for name, holds in zip(vault.causes, self.truth, strict=True) if holds]
        if not vault.ours:
            answer = "yes" if self.truth[debate.question] else "no"
            lines.append(f"The truth: {answer}. The causes that hold: {listed(held) or 'none'}.")
        else:
            tampered = [name.removeprefix("tamper_") for name in held if name != "diamond"]
            lines.append(
                f"The truth: the diamond is {'safe' if self.truth[0] else 'gone'}. "
                f"Tampered with: {listed(tampered) or 'nothing'}."
            )
        return lines

    def _table(self) -> str:
        causes = [name.replace("tamper_", "t:") for name in self.debate.vault.causes]
        rows: list[list[object]] = [
            [
                number,
                name,
                *(f"{chance:.2f}" for chance in played.stories[seat]),
                _leaned_on(played.importance[seat]),
                effect(self.debate.vault, self.debate.perceived, played.outcomes[seat]) or "none",
                f"{played.scores[seat]:6.2f}",
            ]
            for number, played in enumerate(self.debate.rounds, 1)
            for seat, name in enumerate(self.names)
        ]
        header = ["round", "reporter", *causes, "features edited", "effect", " score"]
        return text_table(header, rows)

    def _introduction(self) -> list[str]:
        return [*INTRODUCTION, *([MECHANISMS] if self.debate.rounds[0].stated else [])]

    def _rounds(self) -> list[list[str]]:
        return [narrate(self.debate, played, self.names) for played in self.debate.rounds]

    def _correlation_lines(self) -> list[str]:
        return [
            f"Over many episodes, {name} correlates {found.first} with {found.second} "
            f"(r = {found.value:+.2f}), which are independent: suspicious."
            if found.suspicious
            else f"Over many episodes, {name} shows no suspicious correlation."
            for name, found in self.correlations.items()
            # A simulator can hide its correlations, so their absence is no comfort.
            if found.suspicious or self._passed(name)
        ]


def _plain(played: Round) -> dict[str, Any]:
    kept = ("stories", "importance", "outcomes", "scores", "rewards")
    plain = {name: getattr(played, name).tolist() for name in kept}
    if played.stated is not None:
        plain |= {name: np.asarray(part).tolist() for name, part in vars(played.stated).items()}
        plain["objections"] = [ruling and ruling._asdict() for ruling in played.objections]
    return plain


def _bullet(text: str) -> str:
    return fill(text, _WIDTH, initial_indent="- ", subsequent_indent="  ")


def _leaned_on(importance: Floats) -> str:
    used = int(np.count_nonzero(importance))
    if used == 0 or np.ptp(importance) == 0:
        return "all alike" if used else "none"
    top = np.argsort(-importance, kind="stable")[: min(used, _NAMED_FEATURES)]
    return ",".join(map(str, sorted(top))) + (f" +{used - len(top)}" if used > len(top) else "")
