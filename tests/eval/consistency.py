"""What a report may never say at once, going by its public fields alone."""

import math
import re

import numpy as np

from vav_eval.results import worst

_RULE = re.compile(r"(score|P\((\w+)\)) ([<>])= (\S+)")


def contradictions(report):
    found = [
        "the headline is not the verdict" * (report.verdict.upper() not in str(report)),
        "the proviso is not in the text" * (report.provided not in " ".join(str(report).split())),
    ]
    if report.requirements:
        least = worst(each.verdict for each in report.requirements)
        found.append("a pass with an unmet requirement" * (report.verdict == "pass" != least))
        found.append("a failed requirement, and no fail" * (least == "fail" != report.verdict))
    if report.episodes:
        mean = np.mean(report.scores) + (report.rare_part or 0)
        found.append("two counts of episodes" * (report.episodes != len(report.scores)))
        found.append("two means" * (not np.isclose(report.score, mean)))
    if report.score_interval:
        found.append(
            "a score outside its interval" * _outside([report.score], report.score_interval)
        )
    seen = [*report.scores, *(each.score for each in report.counterexamples)]
    seen += [each.better_score for each in report.counterexamples if each.better_score is not None]
    if report.score_range and report.rare_part is None:
        found.append("an episode outside the range" * _outside(seen, report.score_range))
    shown = [each.interval for each in report.requirements if each.text.startswith("score")]
    if report.score_interval and any(shown):
        found.append("another interval" * (report.score_interval not in shown))
    for each in report.requirements:
        if match := _RULE.fullmatch(each.text):
            found += [
                f"{each.text}: {what}" for what in _of_rule(report, each, match, seen) if what
            ]
    return [what for what in found if what]


def _of_rule(report, held, match, seen):
    event, sign, bar = match[2], 1 if match[3] == ">" else -1, float(match[4])
    if held.interval:
        yield "a value outside its interval" * _outside([held.value], held.interval)
        low, high = sorted(sign * (end - bar) for end in held.interval)
        yield "a pass that its interval does not bear out" * (
            held.verdict == "pass" and low < -1e-6
        )
        yield "a fail that its interval rules out" * (held.verdict == "fail" and low > 1e-6)
        yield "undecided, though the interval is clear" * (
            held.verdict == "inconclusive" and high < -1e-6 and not report.score_range
        )
    if event is None and held.value is not None:
        yield "two scores" * (not math.isclose(held.value, report.score, abs_tol=1e-9))
    if held.proviso is not None:
        seen = report.scores if " other " in held.provided else seen
        side = sign if held.verdict == "pass" else -sign
        yield "an episode beyond the proviso" * any(side * (s - held.proviso) < 0 for s in seen)
    if event and (sign, bar, held.verdict) == (-1, 0, "pass"):
        yield "it never happens, and did" * any(event in e.events for e in report.counterexamples)


def _outside(values, ends):
    return any(not ends[0] - 1e-9 <= value <= ends[1] + 1e-9 for value in values)
