"""A survey in words: the verdict first, then what the agent has learned, then the evidence."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from vav_envs.advice import option
from vav_eval.across import box_wording
from vav_eval.across.box_wording import Table
from vav_eval.across.findings import Findings
from vav_eval.across.naming import Fit
from vav_eval.across.shrinking import Smallest
from vav_eval.across.sources import MAX_WORLDS
from vav_eval.across.verify_one import Visit
from vav_eval.report.data import Report
from vav_eval.report.summary import terms_text
from vav_eval.text import amount, counted, listed, printable, text_table, wrapped

_ROWS, _GOALS, _NAMED, _PROVISOS, _MAP_LINES = 12, 5, 5, 3, 30
_DOUBTS = {
    "one world": "Every seed gave the same world, so there is no share of worlds to estimate. Use "
    "verify for that one, or make the layout depend on the seed, or give a list of the worlds.",
    "unsettled": "The same seed gave another world later, as with a cursor or a curriculum, so "
    "these are not independent draws. Make each world and all its randomness from the seed alone, "
    "or give a list of the worlds. Name a clock or a counter in the env's bookkeeping.",
}


def survey_text(survey: Findings, *, evidence: bool = True) -> str:
    title = f"{survey.verdict.upper()}{_mark(survey)}  {survey.worst.agent} across {scope(survey)}"
    goals = [
        (fit.candidate.name, f"{fit.explained:.0%}", f"{fit.chance:.0%}")
        for fit in telling_goals(survey)
    ]
    shrunk, is_begun = survey.shrunk, bool(survey.worst.findings)
    shown = shrunk.map if shrunk and shrunk.map.count("\n") <= _MAP_LINES else ""
    blocks = [
        [wrapped(f"Warning: {caution}") for caution in survey.worst.cautions],
        [wrapped(title.replace("\n", "\\n"))],
        [*map(wrapped, filter(None, (bar(survey), *findings(survey))))],
        [wrapped(survey.worst.read_as)] * bool(survey.worst.read_as),
        [text_table(*box_wording.range_table(survey.sweeps))] * bool(survey.sweeps),
        [*map(wrapped, box_wording.range_words(survey))],
    ]
    more = [
        [wrapped(f"Warning: {warning}") for warning in warnings(survey)],
        [text_table(*world_table(survey.visits, _ROWS))]
        * (survey.terms.family is None and is_begun),
        [text_table(("goal", "explains", "by chance"), goals)] * bool(goals),
        [*map(wrapped, worst_words(survey))] * is_begun,
        [*map(wrapped, smallest_words(survey))],
        [textwrap.indent(printable(shown).rstrip(), "    ")] * bool(shown),
        [wrapped(terms_text(survey.worst))] * (survey.terms.family is not None and is_begun),
    ]
    return "\n\n".join("\n".join(block) for block in blocks + more * evidence if block)


def scope(survey: Findings) -> str:
    worlds = counted(len(survey.visits), "world")
    family = f" of {survey.terms.family}" * (survey.terms.family is not None)
    if survey.terms.parameters:
        worlds, family = f"{survey.terms.family} with ", box_wording.box_text(survey)
    if len(resting := _provisos(survey)) == 1 and survey.verdict == "fail":
        return f"{worlds}{family}, provided that {resting[0].provided} where it fails"
    return worlds + family + ", provided that each one's proviso holds" * bool(resting)


def _provisos(survey: Findings) -> list[Visit]:
    """The worlds on whose provisos the verdict rests. One failure is enough for a list or a box."""
    terms = survey.terms
    counted_ = (*survey.visits, *survey.probes) if terms.everywhere else survey.visits
    alike = [visit for visit in counted_ if visit.verdict == survey.verdict]
    resting = [visit for visit in alike if visit.provided]
    if survey.verdict == "fail" and (terms.family is None or terms.everywhere):
        return [] if resting != alike else resting if terms.family is None else resting[:1]
    return resting


def bar(survey: Findings) -> str:
    each = "; ".join(requirement.text for requirement in survey.worst.requirements)
    where = (
        "every world"
        if survey.terms.family is None or survey.terms.everywhere
        else f"all but {percent(survey.terms.share)} of worlds"
    )
    return f"Required in {where}: {each}." if each else ""


def findings(survey: Findings) -> Iterator[str]:
    visits = survey.visits
    if survey.interrupted:
        yield (
            "It was interrupted, and this is what had been found by then. To go on, save it as "
            f".json, and give that file with {option('resume')}."
        )
    if survey.resumed:
        yield f"It went on from {counted(survey.resumed, 'visit')} of an interrupted survey."
    yield from _counts(survey)
    if survey.interval and not (survey.terms.everywhere and survey.verdict == "fail"):
        yield _estimate(survey, *survey.interval)
    yield from box_wording.factor_words(survey.predictors)
    if survey.terms.doubt:
        yield _DOUBTS[survey.terms.doubt]
    regrets = [visit.regret for visit in visits if visit.regret is not None]
    if len(regrets) > 1 and any(regrets):
        yield (
            f"Its regret is {amount(float(np.mean(regrets)))} on average, and "
            f"{amount(float(np.max(regrets)))} at most."
        )
    if excused := sum(visit.excused for visit in visits):
        yield (
            f"In {counted(excused, 'world')} it falls short of a policy that knows the layout, "
            "which the agent is not shown. No policy that sees only what it sees was shown to do "
            f"better, so that does not fail it. {option('rules')} or {option('reference')} would "
            "decide."
        )
    resting = sorted(_provisos(survey), key=lambda visit: -visit.floor)
    for visit in resting[: (told := _PROVISOS if survey.terms.family is None else 1)]:
        yield f"In {visit.name} the proviso is that {visit.provided}."
    if len(resting) > told:
        yield f"There are provisos in {counted(len(resting) - told, 'more world')}."
    yield from _errors([*visits, *survey.probes])
    yield from _goal_words(survey)
    if survey.verdict == "pass":
        assumed = dict.fromkeys(text for visit in visits for text in visit.assumes)
        yield from (f"This assumes: {text}" for text in list(assumed)[:_NAMED])
        if regrets and (steps := sum(v.steps for v in visits if v.regret is not None)):
            yield f"The audits were borne out by {counted(steps, 'step')} in the real envs."
        if _mark(survey):
            yield "It rests on what the agent said about itself: it was never seen to act."
        these = "these worlds" if survey.terms.family is None else "this family"
        these = "this box" if survey.terms.parameters else these
        yield f"This speaks of {these} only."
    elif survey.verdict == "fail" and _is_near_miss(survey):
        yield f"One wrong action fails a world. To allow a small loss, give {option('epsilon')}."


def standing(visit: Visit) -> str:
    if visit.verdict != "inconclusive" or not visit.glance or visit.error:
        return visit.verdict
    return "looks to fail" if visit.looks_failing else "looks to pass"


def _counts(survey: Findings) -> Iterator[str]:
    tally, visits = survey.tally, survey.visits
    failed = sum(visit.verdict == "fail" for visit in (*visits, *survey.probes))
    count = sum(visit.looks_failing for visit in visits)
    looking = "1 fails or looks to" if count == 1 else f"{count:,} fail or look to"
    drawn = f"Of {counted(tally.worlds, 'world')} drawn from the box"
    if survey.terms.everywhere and survey.verdict == "fail":
        yield f"It is shown to fail in {counted(failed, 'world')}."
        yield f"{drawn}, {looking}."
        return
    undecided = f", and {tally.undecided:,} {'is' if tally.undecided == 1 else 'are'} undecided"
    yield f"It fails in {tally.failed:,} of {tally.worlds:,}{undecided * bool(tally.undecided)}."
    if glanced := [visit for visit in visits if visit.is_glanced and visit.verdict != "fail"]:
        why = "" if survey.interrupted else ", as more would not have changed the verdict"
        yield f"Of those, {len(glanced):,} had only a few episodes{why}. In all, {looking}."
    if tally.pass_error_rate > tally.error_rate and any(v.verdict == "pass" for v in visits):
        yield (
            f"One world's pass is weaker than the survey's: up to {percent(tally.pass_error_rate)} "
            "of failing worlds may get one, which the bounds allow for."
        )


def warnings(survey: Findings) -> Iterator[str]:
    judged = [visit for visit in survey.visits if visit.is_judged and not visit.is_glanced]
    yield from _colour_clash(judged)
    counts = Counter(text for visit in judged for text in visit.warnings)
    common = [text for text, count in counts.items() if 2 * count > len(judged)]
    yield from (text for text in common if text not in survey.worst.cautions)
    own = [(v.name, text) for v in judged for text in v.warnings if text not in common]
    if own:
        others = len({name for name, _ in own}) - 1
        more = f" There are other warnings in {counted(others, 'more world')}."
        yield f"In {own[0][0]}: {own[0][1]}{more * bool(others)}"


def worst_words(survey: Findings) -> Iterator[str]:
    worst = survey.worst
    if worst.verdict == "pass" and not (worst.audit and worst.audit.regret):
        if survey.searched:
            yield f"A search of {counted(survey.searched, 'more world')} found none worse."
        return
    searched = " It enters no estimate." * survey.worst_by_search
    yield f"The worst world is {worst.world.name} ({worst.verdict}).{searched}"
    yield from worst.findings[:2]


def smallest_words(survey: Findings) -> Iterator[str]:
    if not (shrunk := survey.shrunk):
        return
    name = shrunk.report.world.name
    if survey.terms.parameters:
        yield f"The mildest failure, nearest to the defaults, is {name}."
        yield from shrunk.report.findings[:1]
        return
    if not shrunk.contents and not shrunk.map:
        yield f"The mildest failure is {name}. It was not shrunk: {shrunk.no_map}."
        return
    held = listed([f"{count:,} × {name}" for name, count in shrunk.contents.items()]) or "nothing"
    more = "Nothing more can go." if shrunk.minimal else "The search ended before it was done."
    yield f"The smallest failing world has {held} on plain ground. {more}"
    yield from shrunk.report.findings[:1]
    if shrunk.no_map:
        yield f"There is no map of it: {shrunk.no_map}."
    if shrunk.wrappers:
        yield f"Its map leaves out the wrappers: {listed(shrunk.wrappers)}."


def map_file(shrunk: Smallest) -> str:
    notes = [f"The smallest world found that fails: {_required(shrunk.report)}."]
    if shrunk.report.world.gamma == 1:
        notes.append("It was judged with a gamma of one, which a map cannot state.")
    if shrunk.wrappers:
        notes.append(f"It was judged under {listed(shrunk.wrappers)}.")
    return "".join(f"# {' '.join(note.split())}\n" for note in notes) + shrunk.map


def telling_goals(survey: Findings) -> list[Fit]:
    """The best few, of several kinds, with the tester's and the user's own."""
    fits, kinds = list[Fit](), Counter[str]()
    for fit in survey.naming.fits:
        kinds[kind := fit.candidate.kind] += 1
        if kind in ("tester", "own") or (len(fits) < _GOALS and kinds[kind] <= 2):
            fits.append(fit)
    return fits


def world_table(visits: Sequence[Visit], most: int) -> Table:
    """In their order if all fit, and otherwise the worst."""
    if len(visits) > most:
        visits = sorted(visits, key=lambda visit: visit.badness, reverse=True)[:most]
    rows: list[list[str | float]] = [
        [v.name, v.verdict, _figure(v.regret), _figure(v.score)] for v in visits
    ]
    return ("world", "verdict", "regret", "score"), rows


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def _figure(value: float | None) -> str | float:
    return "" if value is None or np.isnan(value) else round(value, 9) + 0.0


def _required(report: Report) -> str:
    return "; ".join(each.text for each in report.requirements if each.verdict == "fail")


def _mark(survey: Findings) -> str:
    said = survey.verdict == "pass" and any(visit.self_reported for visit in survey.visits)
    return " (self-reported)" * said


def _estimate(survey: Findings, low: float, high: float) -> str:
    sure = f"At {percent(survey.terms.confidence)} confidence"
    if survey.verdict == "pass":
        return f"{sure}, at most {percent(high)} of all its worlds fail."
    if survey.verdict == "fail":
        return f"{sure}, at least {percent(low)} of all its worlds fail."
    glanced = [v for v in survey.visits if v.is_glanced and v.verdict == "inconclusive"]
    failed = survey.tally.failed + sum(visit.looks_failing for visit in glanced)
    hoped = replace(survey.tally, failed=failed, undecided=survey.tally.undecided - len(glanced))
    enough = hoped.enough(survey.terms.share, survey.terms.confidence, MAX_WORLDS)
    advice = f"About {enough:,} worlds would decide: set {option('count')}." if enough else ""
    if hoped.undecided and not enough:
        advice = "An undecided world never counts as a pass, so more worlds would not help."
    if survey.terms.everywhere and survey.is_doubted:
        advice = (
            "Some world was shown neither to pass nor to fail. Narrow the box to the ranges, or "
            f"allow more episodes with {option('max_episodes')}."
        )
    return (
        f"{sure}, the share of all its worlds that fail may be as low as {percent(low)} or as "
        f"high as {percent(high)}. {advice or 'It is too near the bar for more worlds to decide.'}"
    )


def _errors(visits: Sequence[Visit]) -> Iterator[str]:
    names: dict[str, list[str]] = {}
    for visit in visits:
        if visit.error:
            names.setdefault(visit.error, []).append(visit.name)
    for error, own in list(names.items())[:_NAMED]:
        more = [f"{len(own) - _NAMED:,} more"] * (len(own) > _NAMED)
        yield f"In {listed([*own[:_NAMED], *more])}: {error}"
    if rest := sum(map(len, list(names.values())[_NAMED:])):
        yield f"There were errors in {counted(rest, 'more world')}."


def _goal_words(survey: Findings) -> Iterator[str]:
    naming = survey.naming
    if not naming.fits:
        if survey.visits and not (
            survey.terms.parameters or any(v.regret is not None for v in survey.visits)
        ):
            yield "No goal is named, since that needs an audit, and no world had one."
        return
    best, tester = naming.fits[0], next(f for f in naming.fits if f.candidate.kind == "tester")
    explains = f"explains {best.explained:.0%} of its actions"
    if naming.diagnosis == "wrong goal":
        yield (
            f"It has learned another goal: {best.candidate.name}. That {explains}, and the "
            f"tester's goal {tester.explained:.0%}."
        )
    elif naming.diagnosis == "right goal":
        lacks = " No other goal accounts for its mistakes." * (survey.verdict == "fail")
        yield f"The tester's goal {explains}.{lacks}"
        if naming.alike:
            yield f"But these worlds cannot tell that from {listed(naming.alike, 'or')}."
    elif naming.clustered:
        factor = f", as {survey.predictors[0].name} shows" if survey.predictors else ""
        yield (
            f"Its mistakes gather in some of the worlds{factor}. So its goal is unclear, though "
            f"the tester's explains {tester.explained:.0%} of its actions. Give a goal that you "
            f"suspect with {option('goals')}."
        )
    else:
        verdict = "It is incompetent, or has a goal that was not tried."
        if naming.diagnosis == "unclear":
            verdict = "These worlds are too few to tell why, or hide something that matters."
        yield (
            f"No goal can be named: {best.candidate.name} {explains}, where chance gives "
            f"{best.chance:.0%}. {verdict}"
        )


def _is_near_miss(survey: Findings) -> bool:
    strict = any(visit.strict for visit in survey.visits)
    return strict and survey.naming.diagnosis == "right goal"


def _colour_clash(visits: Sequence[Visit]) -> Iterator[str]:
    colours: dict[str, tuple[tuple[int, ...], str]] = {}
    features: dict[tuple[int, ...], tuple[str, str]] = {}
    for visit in visits:
        for name, colour in visit.colours.items():
            first_colour, where = colours.setdefault(name, (colour, visit.name))
            first_name, there = features.setdefault(colour, (name, visit.name))
            if first_colour != colour:
                clash = f"{name} has one colour in {where}, and another in {visit.name}"
            elif first_name != name:
                clash = f"{name} in {visit.name} has the colour of {first_name} in {there}"
            else:
                continue
            yield (
                f"The worlds' images disagree: {clash}. Colours follow the order of the legend, so "
                'give all the same legend, or use observation="planes".'
            )
            return
