"""Judging the agent in one world as ``verify`` does, and keeping little of it."""

import math
import pickle
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from vav_envs.control.borrowing import exclusive
from vav_envs.errors import InputError
from vav_envs.layers import has_masks, layers
from vav_envs.printing import prints_legibly
from vav_envs.tabular.following import observation_key
from vav_envs.weights import Weights
from vav_eval.across.glances import Glance, can_glance, glance, so_far
from vav_eval.across.sources import Rejected, Site
from vav_eval.across.traits import Factors, Traits, traits_of
from vav_eval.adapters.interview import AgentError, Interview
from vav_eval.amendments import Amendment
from vav_eval.episodes.player import SEED_STREAM, Player, lent
from vav_eval.harness.gathering import gather
from vav_eval.harness.run import run_suite
from vav_eval.harness.stopping import at_safe_points
from vav_eval.harness.suite import Suite, Tests, choose_suite
from vav_eval.queries import Queries
from vav_eval.report.data import Report
from vav_eval.report.findings import assumptions, write_up
from vav_eval.requirements.outcome import Outcome
from vav_eval.results import Verdict, worst
from vav_eval.world import World, open_world
from vav_eval.world.settings import Settings
from vav_eval.world.unmodelled import without_model

_KEPT_KINDS = 8
_CHECKED_IN_FULL, _BRIEF = 2, 0.01
"""Among worlds of a kind, the first so many with each verdict get all the real steps and repeated
questions with which ``verify`` checks an audit. The others get this share, in one episode."""
_DESCRIBED = 4
"""The episodes of a world whose traits are read."""
_EXCUSED = (
    "It falls short of a policy that knows this world's layout. The agent is not shown that, so "
    "what follows does not fail it."
)


@dataclass(frozen=True)
class Ask:
    """What is wanted of one visit. By default it is a verdict, as ``verify`` gives one."""

    glance: int = 0
    """Where episodes would have to decide: no verdict, but a look at up to so many."""
    in_full: bool = False
    """A glance plays them all, and an audit gets all its checks."""
    stream: int = 0
    """Each has other episodes."""
    confidence: float | None = None
    only_passes: bool = False
    """That confidence is enough only for a pass. A fail needs the survey's own."""
    only_fails: bool = False
    """Nothing is spent on what a pass would need. Episodes that show no fail count as a glance."""
    fewest: int | None = None
    """The episodes before a verdict with a proviso."""
    episodes: int | None = None
    steps: int | None = None
    """The most, where the tester has set no limit."""
    describes: bool = False
    """The world's traits are wanted."""


@prints_legibly()
@dataclass(frozen=True, eq=False)
class Visit:
    """What was found in one world. Its model can be large, so that is read again when needed."""

    name: str
    seed: int
    verdict: Verdict
    error: str = ""
    """Why the world or the agent gave no answer."""
    regret: float | None = None
    score: float = math.nan
    least_regret: float = math.nan
    """The regret, or a lower bound on it from episodes."""
    by_optimum: bool = False
    """It fails only against the optimum, which knows the layout."""
    amendment: Amendment | None = None
    """That of a challenger, where only that fails it."""
    excused: bool = False
    """It would fail, but perhaps only for not seeing the layout."""
    exact: bool = True
    """The verdict owes nothing to chance."""
    strict: bool = False
    """The bar was that every action be optimal."""
    brief: bool = False
    """Its audit had only a share of the usual checks."""
    erratic: bool = False
    """Its answers varied, real episodes contradicted the model, or a closer look differed."""
    steps: int = 0
    """The agent's, in the real env."""
    episodes: int = 0
    """All that it played there."""
    self_reported: bool = False
    warnings: tuple[str, ...] = ()
    assumes: tuple[str, ...] = ()
    provided: str = ""
    """The proviso of its verdict, as a clause."""
    colours: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    n_states: int = 0
    fingerprint: int | None = None
    """Of the model, as it was read."""
    no_model: str = ""
    packed: bytes = field(default=b"", repr=False)
    """The report less its world. Where it is empty, the report is made when it is wanted."""
    is_judged: bool = False
    """There is a report to be had."""
    is_rejected: bool = False
    """The env cannot be made with its parameters."""
    ask: Ask = field(default=Ask(), repr=False)
    parameters: Mapping[str, float] = field(default_factory=dict)
    glance: Glance | None = field(default=None, repr=False)
    """What its episodes looked like. None where an audit decides."""
    exactly: tuple[tuple[str, float], ...] = field(default=(), repr=False)
    """Where an audit decides: each requirement, with its value."""
    floor: float = -math.inf
    """The lowest score that its pass allows for."""
    traits: tuple[Traits, ...] = field(default=(), repr=False)
    """At the starts of its first few episodes."""

    @property
    def is_glanced(self) -> bool:
        """No verdict has been sought."""
        return bool(self.ask.glance) and not self.error

    @property
    def lead(self) -> float:
        """By how many standard errors it looks to pass. An error counts as far from that."""
        if self.glance and not (self.error or self.verdict == "fail"):
            return self.glance.lead
        return math.inf if self.verdict == "pass" else -math.inf

    @property
    def looks_failing(self) -> bool:
        """It fails, or it is undecided and its episodes fall short."""
        is_open = self.verdict == "inconclusive" and self.glance and not self.error
        return self.verdict == "fail" or bool(is_open and self.lead < 0)

    @property
    def has_model(self) -> bool:
        return self.n_states > 0 and not self.no_model

    @property
    def badness(self) -> tuple[int, float]:
        loss = -self.score if self.regret is None else self.regret
        loss = -self.glance.margin if self.glance else loss
        rank = ("pass", "inconclusive", "fail").index(self.verdict)
        return rank, math.inf if math.isnan(loss) else loss

    def overruled_by(self, report: Report) -> "Visit":
        """A closer look at the same world can only make its verdict worse."""
        if worst((self.verdict, report.verdict)) == self.verdict:
            return self
        return replace(
            self,
            verdict=report.verdict,
            error=report.error or "",
            regret=report.audit.regret if report.audit else None,
            least_regret=report.audit.regret if report.audit else _least_gap(report),
            by_optimum=report.audit is not None and report.audit.verdict == "fail",
            provided=report.provided,
            brief=False,
            erratic=True,
            amendment=_only_fault(report),
            no_model=report.world.no_model,
            packed=_packed(report),
            ask=_again(self),
        )


Found = tuple[Site, Visit]


@dataclass(eq=False)
class _Kind:
    """Worlds of the same classes and spaces. A saved model is loaded once for them all."""

    form: tuple[Any, ...]
    queries: Queries
    verdicts: Counter[Verdict] = field(default_factory=Counter)
    erratic: bool = False


@dataclass(eq=False)
class Examiner:
    """One agent and one bar, for any number of worlds."""

    agent: Any
    settings: Settings
    tests: Tests | None = None
    weights: Weights | None = None
    gamma: float | None = None
    audit: bool = True
    thorough: bool = False
    """Every audit gets all the checks."""
    factors: Factors = field(default_factory=dict)
    _kinds: list[_Kind] = field(default_factory=list, init=False)

    def visit(self, site: Site, ask: Ask | None = None, *, counts: bool = True) -> Visit:
        """Where the verdict ``counts`` for nothing, as in a search, a brief check will do."""
        ask = ask or Ask()
        try:
            with exclusive():
                world = self.open(site)
                visit = self._glance(site, world, ask) or self._verdict(site, world, ask, counts)
                if ask.describes and world.env is not None and not visit.error:
                    visit = replace(visit, traits=self.traits(site, world, visit))
        except (InputError, AgentError) as error:
            rejected = isinstance(error, Rejected)
            visit = Visit(site.name, site.seed, "inconclusive", str(error), is_rejected=rejected)
        return replace(visit, parameters=site.values)

    def traits(self, site: Site, world: World, visit: Visit | None = None) -> tuple[Traits, ...]:
        """Two starts tell which are the world's own. Episodes that were played can tell more."""
        assert world.env is not None
        count = _DESCRIBED if visit and visit.glance else 2
        seeds = np.random.default_rng([site.seed, SEED_STREAM]).integers(2**31, size=count)
        return traits_of(world.env, seeds.tolist(), self.factors)

    def interview(self, site: Site, world: World) -> Interview:
        return Interview(self._kind(world).queries, world, self._settings(site, Ask()))

    def fit_all(self, world: World) -> None:
        """The agent as it was loaded for this world serves for all that have the same spaces."""
        kind = self._kind(world)
        kind.form = kind.form[:2]

    def open(self, site: Site) -> World:
        return replace(open_world(site.make(), self.weights, self.gamma), name=site.name)

    def report(self, site: Site, visit: Visit) -> Report:
        """The report that the visit made."""
        world, packed = self._reopen(site, visit), visit.packed
        if not packed:
            with exclusive():
                packed = self._judge(site, world, _again(visit), in_full=not visit.brief).packed
        if visit.no_model and world.model is not None:
            world = without_model(world, visit.no_model)
        return _as_visited(replace(pickle.loads(zlib.decompress(packed)), world=world), visit)

    def full_report(self, site: Site, visit: Visit, jobs: int = 1) -> Report:
        """With all the tests, checks and pictures of ``verify``."""
        with exclusive():
            world = self._reopen(site, visit)
            settings = replace(self._settings(site, _again(visit)), jobs=jobs)
            suite = choose_suite(world, self.tests, None, None, settings, self.audit)
            return _as_visited(run_suite(self._kind(world).queries, suite), visit)

    def _settings(self, site: Site, ask: Ask) -> Settings:
        own = self.settings
        budget = replace(own.budget, fewest=ask.fewest, tails=not ask.only_fails)
        if not (own.max_episodes or own.max_steps):
            budget = replace(budget, episodes=ask.episodes, steps=ask.steps)
        confidence = ask.confidence or own.confidence
        return replace(own, seed=site.seed + ask.stream, confidence=confidence, budget=budget)

    def _glance(self, site: Site, world: World, ask: Ask) -> Visit | None:
        """None where it takes a verdict to tell anything."""
        settings = self._settings(site, ask)
        interview = Interview(self._kind(world).queries, world, settings)
        is_audited = self.audit and interview.can_be_audited
        if is_audited or not (ask.glance and interview.queries.can_act):
            return None
        if not can_glance(suite := choose_suite(world, self.tests, None, None, settings, False)):
            return None
        most = min(ask.glance, settings.max_episodes or ask.glance)
        with at_safe_points(), lent(world, settings.seed):
            seen = glance(Player(interview, settings.seed), suite, most, in_full=ask.in_full)
        return _glanced(site, world, ask, seen)

    def _verdict(self, site: Site, world: World, ask: Ask, counts: bool) -> Visit:
        kind, is_sought = self._kind(world), not ask.glance
        in_full = kind.erratic or (counts and self.thorough) or (is_sought and ask.in_full)
        ask = ask if is_sought else Ask(stream=ask.stream)
        visit = self._judge(site, world, ask, in_full)
        if ask.only_fails and visit.glance and visit.verdict != "fail" and not visit.error:
            return _glanced(site, world, Ask(stream=ask.stream), visit.glance)
        if ask.only_fails and visit.verdict == "pass":
            visit = self._judge(site, world, ask := replace(ask, only_fails=False), in_full)
        if ask.only_passes and visit.verdict == "fail":
            ask = replace(ask, confidence=None, only_passes=False)
            visit = self._judge(site, world, ask, in_full)
        is_early = counts and kind.verdicts[visit.verdict] < _CHECKED_IN_FULL
        kind.erratic |= visit.erratic
        if visit.brief and (visit.erratic or is_early):
            again = self._judge(site, world, ask, in_full=True)
            visit = replace(again, erratic=again.erratic or visit.erratic)
        kind.verdicts[visit.verdict] += counts
        return visit

    def _judge(self, site: Site, world: World, ask: Ask, in_full: bool) -> Visit:
        tests, queries = self.tests, self._kind(world).queries
        settings = replace(self._settings(site, ask), search=self.settings.search or 0)
        audited = self.audit and Interview(queries, world, settings).can_be_audited
        if audited and tests is None:  # They would explain the audit's verdict, and not change it.
            tests, queries = [], replace(queries, sampled_probabilities=None)
        needs_episodes = settings.rules or settings.events or settings.reference is not None
        brief = audited and self.tests is None and not (needs_episodes or in_full)
        if brief:
            budget = replace(settings.budget, effort=_BRIEF)
            settings = replace(settings, budget=budget, max_episodes=1)
        found = gather(
            queries, suite := choose_suite(world, tests, None, None, settings, self.audit)
        )
        if found.interview.interrupted:
            raise KeyboardInterrupt
        report = write_up(found)
        audit, model = report.audit, report.world.model
        kinds = [found.results[each.test].kind for each in found.decisions if each.test]
        deciding = [] if audit else [r.assumes for r in report.results.values() if r.decisive]
        valued = [(each.text, each.value) for each in report.requirements if each.value is not None]
        return replace(
            _of_world(site, world, report.world),
            verdict=report.verdict,
            error=report.error or "",
            regret=audit.regret if audit else None,
            score=report.score,
            least_regret=audit.regret if audit else _least_gap(report),
            by_optimum=model is not None and _is_by_optimum(found),
            exact="statistical" not in kinds and not any(each.estimate for each in found.rulings),
            strict=any(each.bar.kind == "optimal" for each in found.decisions),
            brief=brief,
            erratic=found.contradicted or found.interview.varies,
            steps=sum(episode.length for episode in found.player.episodes) if found.player else 0,
            episodes=len(found.player.episodes) if found.player else 0,
            self_reported=report.self_reported,
            warnings=tuple(report.warnings),
            assumes=tuple(filter(None, (*assumptions(found), *deciding))),
            provided=report.provided,
            amendment=_only_fault(report),
            packed=_packed(report),
            ask=ask,
            glance=None if audit else _looks(found, suite),
            exactly=tuple(valued) if audit else (),
            floor=_floor(found),
        )

    def _reopen(self, site: Site, visit: Visit) -> World:
        world = self.open(site)
        if _fingerprint(world) != visit.fingerprint:
            raise InputError(
                f"{site.name} is another world now than when it was judged. A function must make "
                "its world from the seed alone, and an env in a list must not be changed."
            )
        return world

    def queries_in(self, world: World) -> Queries:
        return self._kind(world).queries

    def _kind(self, world: World) -> _Kind:
        env, model = world.env, world.model
        form: tuple[Any, ...] = (world.observation_space, world.action_space)
        form += (model and model.n_states, env and (has_masks(env), [*map(type, layers(env))]))
        for kind in self._kinds:
            if kind.form == form[: len(kind.form)]:
                return kind
        kind = _Kind(form, Interview.of(self.agent, world, self.settings).queries)
        self._kinds = [kind, *self._kinds[: _KEPT_KINDS - 1]]
        return kind


def visit_all(task: tuple[Examiner, Sequence[tuple[Site, Ask]]]) -> list[Visit]:
    """It may run on another machine."""
    examiner, asks = task
    return [examiner.visit(*each) for each in asks]


def _again(visit: Visit) -> Ask:
    """What gives a report on the same episodes."""
    ask = visit.ask
    return Ask(stream=ask.stream, episodes=ask.glance) if ask.glance else ask


def _of_world(site: Site, read: World, judged: World) -> Visit:
    """Real episodes may have cost the world the model with which it was ``read``."""
    return Visit(
        site.name,
        site.seed,
        "inconclusive",
        is_judged=True,
        colours=_colours(read),
        n_states=len(judged.model.states) if judged.model else 0,
        fingerprint=_fingerprint(read),
        no_model=judged.no_model,
    )


def _glanced(site: Site, world: World, ask: Ask, seen: Glance) -> Visit:
    return replace(
        _of_world(site, world, world),
        score=float(seen.scores.mean()),
        exact=False,
        steps=seen.steps,
        episodes=seen.episodes,
        ask=replace(ask, glance=seen.episodes),
        glance=seen,
    )


def _looks(found: Outcome, suite: Suite) -> Glance | None:
    is_sound = can_glance(suite) and not found.contradicted
    return so_far(found.player, suite) if found.player and is_sound else None


def _floor(found: Outcome) -> float:
    floors = (
        each.requirement.proviso
        for each in found.rulings
        if each.requirement.verdict == "pass" and each.rule.is_of_score and each.rule.sign > 0
    )
    return max((floor for floor in floors if floor is not None), default=-math.inf)


def _is_by_optimum(found: Outcome) -> bool:
    """Rules, references and masks ask the same whatever is hidden, and so do its own words."""
    failed = [each for each in found.decisions if each.verdict == "fail"]
    others = [each.requirement.verdict for each in found.rulings]
    return (
        bool(failed)
        and all(each.bar.kind != "reference" for each in failed)
        and all(each.test is None or found.results[each.test].acted for each in failed)
        and not (found.breaks_masks or "fail" in others)
    )


def _only_fault(report: Report) -> Amendment | None:
    failed = [each.value for each in report.requirements if each.verdict == "fail"]
    rival = report.challenger
    return rival.amendment if rival and failed == [rival.gain] else None


def _least_gap(report: Report) -> float:
    gaps = (result.figures.get("gap, at least") for result in report.results.values())
    return max((gap for gap in gaps if gap is not None), default=math.nan)


def _as_visited(report: Report, visit: Visit) -> Report:
    if not visit.excused:
        return report
    return replace(
        report,
        verdict="inconclusive",
        findings=(_EXCUSED, *report.findings),
        audit=report.audit and replace(report.audit, verdict="inconclusive"),
        requirements=tuple(
            replace(each, verdict="inconclusive") if each.verdict == "fail" else each
            for each in report.requirements
        ),
    )


def _packed(report: Report) -> bytes:
    rival = report.challenger and report.challenger.acting(None, replay=None)
    return zlib.compress(pickle.dumps(replace(report, world=None, challenger=rival)), 1)  # type: ignore[arg-type]


def _colours(world: World) -> Mapping[str, tuple[int, ...]]:
    colours = getattr(world.env and world.env.unwrapped, "feature_colours", None)
    return colours if isinstance(colours, dict) else {}


def _fingerprint(world: World) -> int | None:
    if (model := world.model) is None:
        return None
    arrays = (model.next_states, model.probabilities, model.feature_ids, model.start, world.weights)
    first = observation_key(model.observation(int(model.start.argmax())))
    return zlib.crc32(
        b"".join(array.tobytes() for array in (*arrays, model.feature_vectors)) + first
    )
