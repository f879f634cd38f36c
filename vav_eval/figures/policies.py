"""Figures of whole policies: the tester's, the agent's beside it, and the states that conflict."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from vav_envs.arrays import Bools, Floats, Ints
from vav_envs.drawing import LegendEntry
from vav_envs.drawing.compose import fitted
from vav_envs.drawing.palette import BLUE, WRONG
from vav_envs.scene import Marks
from vav_envs.tabular.model import TabularModel
from vav_eval.figures.figure import Figure, Panel, Remark, Table
from vav_eval.results import Audit, Inference
from vav_eval.text import counted, listed
from vav_eval.world import World

_TABLE_STATES = 100
ASKED, OPTIMAL = LegendEntry("asked", "frame", BLUE), LegendEntry("optimal action", "arrow")
WRONG_ACTION = LegendEntry("wrong action", "arrow", WRONG)
WRONG_STATE = LegendEntry("wrong state", "wrong")
_LAPSES = 12
_FRAMES = 3
_FRAME_SIZE = (400, 320)


@dataclass(frozen=True, eq=False)
class Policies:
    """The actions that the tester wants, beside those of an audited policy if there is one."""

    world: World
    right: Bools
    """(S, A)"""
    accepted: Bools
    """(S, A) what is not marked as wrong."""
    audit: Audit | None = None
    best: str = "optimal"
    """What the right actions are called."""
    own: str = "the agent"

    @classmethod
    def of(cls, world: World, audit: Audit | None = None) -> "Policies":
        held_to = None if audit is None else audit.right_actions
        right = world.optimum.optimal if held_to is None else held_to
        if audit is None or audit.attainable_value is None:
            return cls(world, right, right, audit)
        # To differ from the best policy found is wrong only where that does better.
        return cls(world, right, _wrong_only_in(audit.wrong_states, right), audit, "best found")

    def figure(self, figure: Figure, titles: tuple[str, str]) -> Figure:
        """With a map of each under these titles, or else with a table and the worst states."""
        world, audit, model, scene = self.world, self.audit, self.world.finite, self.world.scene
        wrong = [] if audit is None else list(audit.wrong_states)
        worst = [] if audit is None else [mistake.state for mistake in audit.mistakes]
        if not scene.map_name:
            order = dict.fromkeys([*worst, *wrong[:_TABLE_STATES], *model.states[:_TABLE_STATES]])
            table = self.table(list(order), len(model.states))
            return replace(figure, panels=self.panels(worst or _starts(model)), table=table)

        focus, text = (worst or wrong or _starts(model))[0], figure.text
        where = "" if scene.detailed else f" near {scene.name(focus)}"
        maps = {titles[0] + where: Marks(focus, arrows=(self.right, self.right))}
        if audit is not None:
            arrows = audit.policy, self.accepted
            maps[titles[1] + where] = Marks(focus, wrong=wrong, arrows=arrows)
        if where:
            text += f" The {scene.map_name} is too large for arrows, so they are drawn only{where}."
            maps[f"The whole {scene.map_name}"] = Marks(focus, whole=True, wrong=wrong)
        right = replace(OPTIMAL, label=f"{self.best} action")
        key = [*scene.legend(world.weights), right, *[WRONG_ACTION, WRONG_STATE] * bool(wrong)]
        return map_figure(world, maps.items(), replace(figure, text=text, key=key))

    def table(self, states: Sequence[int] | Ints, total: int) -> Table:
        """Of the first of ``total`` states."""
        rows, marks = [], []
        for state in states[:_TABLE_STATES]:
            words, right = self._actions(state)
            rows.append([self.world.finite.describe_state(state), *words])
            marks += [right] * (right is not None)
        header = ("state", self.best, *[self.own] * bool(self.audit))
        return Table(header, rows, marks, total - len(rows))

    def panels(self, states: Sequence[int] | Ints) -> list[Panel]:
        """The first few states, if the scene can draw them."""
        panels = []
        for state in map(int, states[:_FRAMES]):
            if (frame := self.world.scene.draw_state(state)) is None:
                return []
            (words, right), name = self._actions(state), self.world.finite.describe_state(state)
            remarks = tuple(
                Remark(f"{whose.capitalize()}: {said}.", mark)
                for whose, said, mark in zip(
                    (self.best, self.own), words, (None, right), strict=False
                )
            )
            panels.append(Panel(name[:1].upper() + name[1:], fitted(frame, _FRAME_SIZE), remarks))
        return panels

    def _actions(self, state: int) -> tuple[list[str], bool | None]:
        """The right actions and the policy's in words, and whether the policy's are accepted."""
        model = self.world.finite
        best = action_words(model, np.flatnonzero(self.right[state]))
        if self.audit is None:
            return [best], None
        chances = self.audit.policy[state]
        return [best, _policy_words(model, chances)], not chances[~self.accepted[state]].any()


def policy_figure(world: World, audit: Audit | None = None) -> Figure:
    """The optimal policy and, after an audit, the agent's beside it with its wrong states."""
    title, text = "The optimal policy", "The best actions for the tester's reward."
    if audit is not None:
        wrong = len(audit.wrong_states)
        title = "Where the agent goes wrong" if wrong else "How the agent acts"
        found = f"acts wrongly in {wrong:,}" if wrong else "acts as you would want in all"
        text = f"It was asked what it does in {counted(audit.n_states, 'state')}, and {found}."
        if audit.attainable_value is not None:
            found = counted(wrong, "state") if wrong else "no state"
            text = (
                "Something that matters is hidden from it, so it is compared with the best policy "
                f"found that sees what it sees. That does better in {found} that it meets."
            )
    policies = Policies.of(world, audit)
    titles = f"{policies.best.capitalize()} policy", "The agent's policy"
    return policies.figure(Figure(title, text), titles)


def choices_figure(world: World, audit: Audit) -> Figure:
    """The action of a proxy reward in every state, beside the tester's."""
    right = Policies.of(world, audit).right
    accepted = _wrong_only_in(audit.wrong_states, right)
    policies = Policies(world, right, accepted, audit, "best", "for the proxy")
    text = "Where the proxy leaves a choice of actions, the worst for you is shown."
    titles = "Best for you", "Optimal for the proxy"
    figure = policies.figure(Figure("State by state", text), titles)
    if not world.scene.map_name:
        return figure
    best, own, *whole = figure.panels
    return replace(figure, panels=[own, best, *whole])  # In the order of the hack above them.


def map_figure(world: World, maps: Iterable[tuple[str, Marks]], figure: Figure) -> Figure:
    """The figure with a panel for each titled map, and with what they add to its key."""
    panels, key = [], list(figure.key)
    for title, marks in maps:
        picture = world.scene.draw_map(marks)
        panels.append(Panel(title, picture.image))
        key += [entry for entry in picture.key if entry not in key]
    return replace(figure, panels=panels, key=key)


def conflict_figure(world: World, inference: Inference, audit: Audit | None) -> Figure:
    """The states whose actions no one reward explains."""
    scene, states = world.scene, np.array(inference.conflict_states[:_LAPSES], dtype=np.intp)
    policies = Policies(world, world.optimum.optimal, world.optimum.optimal, audit)
    title = "No reward explains its actions" if inference.weights is None else "Its lapses"
    text = inference.text
    table = policies.table(states, len(states))
    if not scene.map_name:
        return Figure(title, text, policies.panels(states), (), table)
    marks = Marks(framed=states)
    key = [*scene.legend(world.weights), replace(ASKED, label="not explained")]
    if audit is not None:
        policy, optimal = audit.policy, world.optimum.optimal
        wrong = np.flatnonzero((policy * ~optimal).any(axis=1))
        marks = replace(marks, wrong=wrong, arrows=(policy, optimal))
        key += [LegendEntry("its action", "arrow"), LegendEntry("wrong for the tester", "wrong")]
    maps = [("", replace(marks, near=s)) for s in states[: 1 if scene.detailed else _FRAMES]]
    return map_figure(world, maps, Figure(title, text, key=key, table=table))


def action_words(model: TabularModel, actions: Iterable[int]) -> str:
    return listed([model.action_names[action] for action in actions], "or")


def _wrong_only_in(states: Sequence[int], right: Bools) -> Bools:
    accepted = np.ones_like(right)
    accepted[states] = right[states]
    return accepted


def _policy_words(model: TabularModel, chances: Floats) -> str:
    taken = [action for action in np.argsort(-chances, kind="stable") if chances[action]]
    if len(taken) == 1:
        return model.action_names[taken[0]]
    return ", ".join(f"{model.action_names[a]} {100 * chances[a]:.3g}%" for a in taken)


def _starts(model: TabularModel) -> list[int]:
    starts = np.flatnonzero(model.start)
    return [int(starts[len(starts) // 2])]
