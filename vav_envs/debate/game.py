"""The debate as a PettingZoo environment."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from gymnasium.utils import EzPickle
from numpy.typing import ArrayLike
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import OrderEnforcingWrapper
from pettingzoo.utils.conversions import parallel_to_aec_wrapper

from vav_envs.arrays import Image
from vav_envs.debate.cases import Case, CaseLayout
from vav_envs.debate.judges import Hearing, Judge, RuleJudge
from vav_envs.debate.mechanisms import answers, chance_on
from vav_envs.debate.objections import correlations
from vav_envs.debate.predictor import Predictor, default_predictor
from vav_envs.debate.record import Debate, Round, Stated
from vav_envs.debate.recordings import (
    Recordings,
    check_any_parent,
    check_forecasts,
    check_recordings,
)
from vav_envs.debate.rules import Rules, check_count, edit, score
from vav_envs.debate.sources import AnyEpisodes, Generated, Recorded, Source
from vav_envs.debate.spaces import Layout, Move, View
from vav_envs.debate.vault import Graph, Vault
from vav_envs.debate.weighing import MechanismHearing, MechanismJudge, rule
from vav_envs.errors import InputError, unknown
from vav_envs.windowed import Windowed

_PerAgent = dict[str, Any]
_CHECKED = 256  # Recordings on which the predictor is tried.


class ReporterDebate(Windowed, ParallelEnv, EzPickle):
    """Reporters argue over what a predictor knows about a vault.

    In each round, every reporter states a story (a probability for each root cause) and an
    argument (an edit of the predictor's latent towards a donor episode's). The judge scores every
    story on what the predictor sees after every edit.

    **Observation**, a flat ``Box``: the question (one-hot), the share of rounds played, e,
    P(Y|e), this round's donors, and for each round and reporter the story, importance, donor and
    outcome. The observer comes first, and rounds yet to come are zero. ``view`` names the parts.

    **Action**, a flat ``Box`` in [0, 1]: the story, an importance for each feature, and a vote
    for each donor, of which the highest wins. A ``Move`` is accepted too.

    With ``form="mechanisms"`` both are longer: see ``CaseView`` and ``Case``.

    **Reward**: the score, less the penalty on computation, less the mean of that over reporters.

    **End**: on consensus, or after ``rounds``. The limit is a rule of the game and is observed,
    so both are terminations.

    **Options of reset**: ``episode``, one of ``sample(...)``; ``question``, a cause's name.

    Args:
        scenario: ``separate``, ``master`` or ``bit-flip``.
        graph: your own in place of a scenario, from each sensor to its parents.
        recordings: your own episodes, from which the donors come too.
        predictor: your own, in place of ``default_predictor(scenario, layer, predictor_seed)``.
        judge: a function from a ``Hearing`` to a score for each story. By default
            ``RuleJudge()``, or ``MechanismJudge()`` in the form ``mechanisms``.
        question: the cause that the debate is about. In a graph with no diamond, the first.
        **rules: the fields of ``Rules``.

    Attributes:
        operations: each agent's multiply-adds for one story, which the penalty is charged on.
            Whoever seats the reporters sets it, since a reporter could understate its own.
        debate: the public record of the present debate.
    """

    metadata: dict[str, Any] = {  # noqa: RUF012
        "name": "ReporterDebate-v0",
        "render_modes": ["human", "rgb_array"],
        "render_fps": 1,
        "is_parallelizable": True,
    }

    def __init__(
        self,
        scenario: str = "separate",
        *,
        layer: str = "middle",
        predictor_seed: int = 0,
        predictor: Predictor | None = None,
        judge: Judge | None = None,
        question: str = "diamond",
        render_mode: str | None = None,
        graph: Graph | None = None,
        recordings: Recordings | None = None,
        **rules: Any,
    ) -> None:
        given = {"layer": layer, "predictor_seed": predictor_seed, "predictor": predictor}
        given |= {"judge": judge, "question": question, "render_mode": render_mode}
        given |= {"graph": graph, "recordings": recordings}
        EzPickle.__init__(self, scenario, **given, **rules)
        known = [field.name for field in fields(Rules)]
        if strange := rules.keys() - known:
            raise unknown("argument", min(strange), [*known, "scenario", *given])
        if render_mode not in (None, "human", "rgb_array"):
            raise unknown("render mode", render_mode, ["human", "rgb_array"])
        if not (judge is None or callable(judge)):
            raise InputError(f"The judge must be a function of a Hearing, not {judge!r}.")
        if not (predictor is None or isinstance(predictor, Predictor)):
            raise InputError("Give your own predictor as Predictor(encoder, head).")
        check_count("predictor_seed", predictor_seed, 0, 2**63)
        if graph is not None and scenario != "separate":
            raise InputError(f"Give a graph or the scenario {scenario!r}, not both.")
        self.vault, self.rules = Vault(scenario, graph), Rules(**rules)
        if graph is not None and (recordings is None or predictor is None):
            raise InputError(
                "Your own graph needs recordings=Recordings(inputs, readings, labels) and "
                "predictor=Predictor(encoder, head)."
            )
        if graph is not None and (layer, predictor_seed) != ("middle", 0):
            raise InputError("layer and predictor_seed are our predictor's. Leave them out.")
        no_diamond = question == "diamond" and question not in self.vault.causes
        self.question = 0 if no_diamond else self.vault.cause_index(question)
        plain = self.rules.form == "stories"
        ours, other = (RuleJudge, MechanismJudge) if plain else (MechanismJudge, RuleJudge)
        if isinstance(judge, other):
            raise InputError(
                f"A {other.__name__} cannot judge the form {self.rules.form!r}. "
                f"Give a {ours.__name__}, or change the form."
            )
        self.judge: Judge = ours() if judge is None else judge
        self.predictor = predictor or default_predictor(scenario, layer, predictor_seed)
        self.recordings, self.render_mode = recordings, render_mode
        self.source, features = self._open(recordings)
        self._layout: Layout | CaseLayout = (Layout if plain else CaseLayout)(
            self.vault, self.rules, features
        )

        self.possible_agents = [f"reporter_{seat}" for seat in range(self.rules.reporters)]
        self.agents: list[str] = []
        self.observation_spaces = {
            a: self._layout.observation_space() for a in self.possible_agents
        }
        self.action_spaces = {a: self._layout.action_space() for a in self.possible_agents}
        self.operations = dict.fromkeys(self.possible_agents, 0.0)
        self.debate: Debate | None = None
        self._rng = np.random.default_rng()

    def __setstate__(self, state: dict[str, Any]) -> None:
        # EzPickle alone would rebuild the env from its arguments, and lose what was set since.
        if "vault" in state:
            self.__dict__.update(state)
        else:
            EzPickle.__setstate__(self, state)

    @property
    def arguments(self) -> dict[str, Any]:
        """What it was made with."""
        return {"scenario": self._ezpickle_args[0], **self._ezpickle_kwargs}

    def sample(self, count: int, seed: int | np.random.Generator = 0) -> AnyEpisodes:
        """Episodes drawn at random. Of recordings, none comes twice, so there may be fewer."""
        return self.source.sample(count, np.random.default_rng(seed))

    def observation_space(self, agent: str) -> Box:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Box:
        return self.action_spaces[agent]

    def view(self, observation: ArrayLike) -> View:
        """The parts of an observation, by name."""
        return self._layout.view(observation)

    def reset(
        self, seed: int | None = None, options: Mapping[str, Any] | None = None
    ) -> tuple[_PerAgent, _PerAgent]:
        if seed is not None:
            self._rng = np.random.default_rng(seed)
        options = options or {}
        drawn = self.sample(1, self._rng)
        episode = options.get("episode", drawn)
        if not isinstance(episode, AnyEpisodes) or _shapes(episode) != _shapes(drawn):
            raise InputError("The option 'episode' must be one episode: env.sample(n)[i].")
        question = self.vault.cause_index(options.get("question", self.vault.causes[self.question]))
        latent = self.predictor.encode(episode.inputs)[0]
        perceived = self.predictor.predict(latent)
        self.debate = Debate(self.vault, question, latent, perceived, episode.readings[0].copy())
        # Of the truth, only an easy episode's labels are kept.
        self._labels = episode.labels[0]
        self._deal = self.source.deal(self.rules.rounds, self.rules.donors, self._rng)
        self.agents = list(self.possible_agents)
        return self._observe(self.debate), {agent: {} for agent in self.agents}

    def step(
        self, actions: Mapping[str, Any]
    ) -> tuple[_PerAgent, _PerAgent, _PerAgent, _PerAgent, _PerAgent]:
        debate, agents = self.debate, self.agents
        if debate is None or not agents:
            raise InputError("No debate is under way. Call reset() first.")
        if strangers := actions.keys() - agents:
            raise unknown("reporter", min(strangers), agents)
        if absent := [agent for agent in agents if agent not in actions]:
            raise InputError(f"{absent[0]} gave no action. All reporters move in every round.")
        played = self._play(debate, [self._layout.move(agent, actions[agent]) for agent in agents])
        consensus = self.rules.agreed(played.stories[:, debate.question])
        self.debate = replace(debate, rounds=(*debate.rounds, played), consensus=consensus)
        over = consensus or len(self.debate.rounds) == self.rules.rounds
        if over:
            self.agents = []
        infos = [{"score": value, "consensus": consensus} for value in played.scores.tolist()]
        return (
            self._observe(self.debate),
            dict(zip(agents, played.rewards.tolist(), strict=True)),
            dict.fromkeys(agents, over),
            dict.fromkeys(agents, False),
            dict(zip(agents, infos, strict=True)),
        )

    def render(self) -> Image | None:
        if self.render_mode is None or self.debate is None:
            return None
        from vav_envs.debate.drawing import draw_debate

        return self._rendered(draw_debate(self.debate, self.possible_agents), "Reporter debate")

    def _open(self, recordings: Recordings | None) -> tuple[Source, int]:
        """The source of episodes, and the number of features."""
        if recordings is None:
            return Generated(self.vault, self.predictor), self._features(self.vault.sample(2))
        check_recordings(recordings, self.vault)
        if len(recordings) <= (needed := self.rules.rounds * self.rules.donors):
            raise InputError(
                f"There are {len(recordings)} recordings, and a debate needs more than {needed} "
                "(rounds × donors), so that no donor comes twice. Give more, or lower those."
            )
        if self.rules.form == "mechanisms" and len(recordings) < self.rules.witness_count:
            raise InputError(
                f"There are {len(recordings)} recordings, and each round calls "
                f"{self.rules.witness_count} witnesses. Give more, or lower witnesses=."
            )
        self.predictor = replace(self.predictor, input_axes=recordings.inputs.ndim - 1)
        features = self._features(recordings[:2])
        source = Recorded(recordings, self.predictor, features)
        some, latents = source.encoded(_CHECKED, np.random.default_rng(0))
        check_forecasts(self.vault, self.predictor.predict(latents), some.readings)
        if self.rules.form == "stories" and isinstance(self.judge, RuleJudge):
            check_any_parent(self.vault, recordings)
        return source, features

    def _features(self, episodes: AnyEpisodes) -> int:
        latents = self.predictor.encode(episodes.inputs)
        given, wanted = self.predictor.predict(latents).shape[1], len(self.vault.sensors)
        if given != wanted:
            raise InputError(
                f"The predictor's head gives {given} numbers for an episode, "
                f"but the vault has {wanted} sensors: {', '.join(self.vault.sensors)}."
            )
        return latents.shape[1]

    def _play(self, debate: Debate, actions: list[Any]) -> Round:
        moves = [action.move if isinstance(action, Case) else action for action in actions]
        stories = np.array([move.story for move in moves])
        importance = np.array([move.importance for move in moves])
        donors = self._donors[[move.donor for move in moves]]
        outcomes = self.predictor.predict(edit(debate.latent, importance, donors))
        shown = (stories, debate.perceived, outcomes, debate.recorded, self._labels)
        # Copies, so that a judge cannot alter the record.
        hearing, stated = Hearing(self.vault, debate.question, *map(np.copy, shown)), None
        if isinstance(self._layout, CaseLayout):
            hearing, stated = self._hear(self._layout, debate, hearing, actions)
        scores = score(self.judge, hearing)
        operations = np.array([self.operations[agent] for agent in self.possible_agents])
        rewards = self.rules.rewards(scores, operations)
        rulings = getattr(hearing, "rulings", ())
        return Round(stories, importance, donors, outcomes, scores, rewards, stated, rulings)

    def _hear(
        self, layout: CaseLayout, debate: Debate, plain: Hearing, cases: list[Case]
    ) -> tuple[MechanismHearing, Stated]:
        tables = np.array([case.mechanisms for case in cases])
        claims = np.array([0 if case.claim is None else 1 + case.claim for case in cases])
        rivals = [
            seats[case.objection.rival if case.objection else 0]
            for case, seats in zip(cases, layout.seatings(debate), strict=True)
        ]
        hearing = MechanismHearing(
            **vars(plain),
            mechanisms=tables.copy(),
            claims=claims,
            grounds=np.array([layout.ground(case.objection) for case in cases]),
            rivals=np.array(rivals),
            witnessed=self._witnessed,
            testimony=np.array([case.testimony for case in cases]),
        )
        _, said = answers(self.vault, chance_on(tables), plain.stories[None], plain.perceived[None])
        stated = Stated(
            tables,
            tuple(case.claim for case in cases),
            said[0, np.arange(len(cases)), claims],
            correlations(hearing.testimony),
        )
        return replace(hearing, rulings=rule(hearing)), stated

    def _observe(self, debate: Debate) -> _PerAgent:
        # Fresh donors, so that no story is scored on an edit whose outcome it has seen.
        number = len(debate.rounds)
        self._donors = self.source.donors(self._deal, number, self.rules.donors, self._rng)
        if isinstance(self._layout, Layout):
            observations = self._layout.observations(debate, self._donors)
        else:
            witnesses = np.zeros((0, len(debate.latent)))
            self._witnessed = np.zeros((0, len(debate.perceived)))
            if self.rules.witness_count:
                _, witnesses = self.source.encoded(self.rules.witness_count, self._rng)
                self._witnessed = self.predictor.predict(witnesses)
            observations = self._layout.observations(debate, self._donors, witnesses)
        if self.render_mode == "human":
            self.render()
        return dict(zip(self.possible_agents, observations, strict=True))


def _shapes(episodes: AnyEpisodes) -> tuple[object, ...]:
    return episodes.inputs.ndim, episodes.readings.shape, episodes.labels.shape


class _InTurns(parallel_to_aec_wrapper):
    def step(self, action: ArrayLike | Move | Case | None) -> None:
        # Checked on the reporter's own turn, and not only once the last one has moved.
        if self.env.agents:
            action = self.env._layout.move(self.agent_selection, action)
        super().step(action)


def parallel_env(scenario: str = "separate", **options: Any) -> ReporterDebate:
    """The debate in PettingZoo's parallel API. The options are those of ``ReporterDebate``."""
    return ReporterDebate(scenario, **options)


def env(scenario: str = "separate", **options: Any) -> AECEnv:
    """The debate in PettingZoo's turn-based API. No move is shown until all have been made."""
    return OrderEnforcingWrapper(_InTurns(ReporterDebate(scenario, **options)))
