"""Reading a rule from its text. Nothing in it is ever run."""

import math
import re
from collections.abc import Collection, Sequence
from functools import cache
from itertools import accumulate
from typing import Any

from vav_envs.errors import InputError
from vav_eval.rules.conditions import Before, Compared, Condition, Joined, Last, Not, Quantity
from vav_eval.rules.rule import Rule
from vav_eval.text import listed, printable

LONGEST, DEEPEST = 500, 10

_GRAMMAR = r"""
start: (chance | tail | quantity) SIGN number
chance: _CHANCE either _CLOSE
tail: TAIL quantity _COMMA number _CLOSE
quantity: WHOLE | FOLD name _CLOSE
?either: both (_OR both)*
?both: single (_AND single)*
?single: _NOT single                     -> negated
    | _OPEN either _CLOSE
    | _BEFORE name _COMMA name _CLOSE    -> before
    | _EVER name _CLOSE                  -> before
    | name (SIGN number)?                -> named
    | FOLD name _CLOSE (SIGN number)?    -> folded
?name: NAME | QUOTED
number: NUMBER PERCENT?

_CHANCE.2: /p ?\(/i
TAIL.2: /(quantile|cvar) ?\(/i
FOLD.2: /(sum|min|max|last) ?\(/i
_EVER.2: /ever ?\(/i
_BEFORE.2: /before ?\(/i
WHOLE: /(score|length)\b/i
_NOT.2: /not(?=[ ("'])/i
_AND.2: /and(?![^ ()"'])/i
_OR.2: /or(?![^ ()"'])/i
WORD: /(?!(and|or)(?![^ ()"']))[^ ()<>=,"'][^ ()<>=,]*/i
NAME: WORD (" " WORD | / \([^()]*\)/)*
QUOTED: /"[^"]+"|'[^']+'/
SIGN: /<=|>=|==?|<|>/
NUMBER: /[-+]?\.?\d[\d_.]*(e[-+]?\d+)?/i
PERCENT: "%"
_OPEN: "("
_CLOSE: ")"
_COMMA: ","
%ignore " "
"""
_EXPECTED = {
    "WHOLE": ["score", "length"],
    "NAME": ["a name"],
    "FOLD": ["sum(x)", "min(x)", "max(x)", "last(x)"],
    "_CHANCE": ["P(CONDITION)"],
    "TAIL": ["quantile(QUANTITY, 5%)", "cvar(QUANTITY, 5%)"],
    "_EVER": ["ever(x)"],
    "_BEFORE": ["before(a, b)"],
    "SIGN": ["'<='", "'>='", "'<'", "'>'"],
    "NUMBER": ["a number"],
    **{f"_{word.upper()}": [repr(word)] for word in ("not", "and", "or")},
    "PERCENT": ["'%'"],
    "_COMMA": ["','"],
    "_OPEN": ["'('"],
    "_CLOSE": ["')'"],
    "$END": ["the end of the rule"],
}
_PLAIN = str.maketrans({"≤": "<=", "≥": ">=", "−": "-"})
_ONE_NAME = re.compile(r"p ?\( ?(.+?) ?\) ?[<>=][^()]*", re.IGNORECASE)
_EXAMPLES = (
    "Rules look like 'score >= 200', 'sum(cost) <= 25', 'P(crash or not goal) <= 1%' and "
    "'cvar(score, 5%) >= 100'."
)
_QUOTE = "A name that holds a bracket, a comma, a sign, 'and' or 'or' goes in quotes."


def parse_rules(
    rules: str | Sequence[str] | None, events: Collection[str] = ()
) -> tuple[Rule, ...]:
    """One of ``events`` needs no quotes where it is all that ``P`` holds, whatever its name."""
    texts = [rules] if isinstance(rules, str) else () if rules is None else rules
    if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
        raise InputError(f"rules must be a list of texts, but got {rules!r}. {_EXAMPLES}")
    parsed = tuple(dict.fromkeys(_Reader(text).rule(events) for text in texts))
    names = {*events, *(name for rule in parsed for name in rule.names)}
    for rule in parsed:
        if not rule.is_of_event and rule.event in names:
            raise InputError(
                f"The condition of the rule {rule.text!r} is also a name. Rename that."
            )
    return parsed


@cache
def _parser() -> Any:
    from lark import Lark

    return Lark(_GRAMMAR, parser="lalr")


class _Reader:
    def __init__(self, text: str) -> None:
        self.text = text = " ".join(text.translate(_PLAIN).split())
        if len(text) > LONGEST:
            raise InputError(
                f"The rule that begins {text[:40]!r} has {len(text):,} characters, and the most "
                f"is {LONGEST}. Split it, or put a part of it in an event."
            )
        for place, depth in enumerate(accumulate((c == "(") - (c == ")") for c in text)):
            if depth > DEEPEST:
                raise self._error(place, f"Brackets may be nested at most {DEEPEST} deep.")

    def rule(self, events: Collection[str]) -> Rule:
        subject, sign, number = self._tree(events).children
        threshold, parts = self._number(number, subject.data == "chance"), subject.children
        if subject.data == "chance":
            if not 0 <= threshold <= 1:
                raise self._error(number, "A chance must be from 0 to 1, or a percentage.")
            if sign[0] == "=" and threshold in (0, 1):
                sign = ">=" if threshold else "<="
        bar = self.text, self._sign(sign), threshold, len(sign) == 1
        if subject.data == "chance":
            return Rule(*bar, "chance", None, self._condition(parts[0]))
        if subject.data == "quantity":
            return Rule(*bar, "mean", self._quantity(*parts))
        if not 0 < (share := self._number(parts[2], True)) < 1:
            raise self._error(parts[2], "A share must lie between 0 and 1, as 0.05 or 5% does.")
        return Rule(*bar, _word(parts[0]), self._quantity(*parts[1].children), None, share)

    def _tree(self, events: Collection[str]) -> Any:
        from lark import UnexpectedInput

        text = self.text
        if (whole := _ONE_NAME.fullmatch(text)) and whole[1] in events:
            text = text[: whole.start(1)] + "x" * len(whole[1]) + text[whole.end(1) :]
        try:
            return _parser().parse(text)
        except UnexpectedInput as error:
            is_end = getattr(getattr(error, "token", None), "type", "") == "$END"
            place = len(text) if is_end else error.pos_in_stream
            accepted = error.interactive_parser.accepts()
        choices = [each for kind in _EXPECTED if kind in accepted for each in _EXPECTED[kind]]
        hint = _QUOTE if {"_CLOSE", "_AND"} <= accepted and not is_end else _EXAMPLES
        raise self._error(place, f"There could stand: {listed(choices, 'or')}. {hint}")

    def _condition(self, tree: Any) -> Condition:
        kind, parts = tree.data, tree.children
        if kind in ("either", "both"):
            return Joined(kind == "either", tuple(map(self._condition, parts)))
        if kind == "negated":
            return Not(self._condition(parts[0]))
        if kind == "before" or len(parts) == 1:
            return Before(*map(self._name, parts))
        if len(parts) == 2 and _word(parts[0]) == "last":
            return Last(self._name(parts[1]))
        if len(parts) == 2:
            raise self._error(parts[0], f"Compare it, as in {self._quantity(*parts)} > 0.")
        *what, sign, number = parts
        if kind == "named" and what[0].lower() not in ("score", "length"):
            forms = [str(self._quantity(fold, what[0])) for fold in ("sum", "min", "max", "last")]
            choices = listed(["score", "length", *forms], "or")
            raise self._error(what[0], f"Only a quantity can be compared: {choices}. {_QUOTE}")
        quantity, threshold = self._quantity(*what), self._number(number, False)
        return Compared(quantity, self._sign(sign), threshold, len(sign) == 1, quantity.start)

    def _quantity(self, fold: Any, name: Any = None) -> Quantity:
        return Quantity(_word(fold), name and self._name(name))

    def _name(self, token: Any) -> str:
        quotes = token.type == "QUOTED"
        return self.text[token.start_pos + quotes : token.end_pos - quotes]

    def _sign(self, token: Any) -> int:
        if token[0] == "=":
            raise self._error(token, f"It needs <=, >=, < or > in place of {token}.")
        return 1 if token[0] == ">" else -1

    def _number(self, tree: Any, is_share: bool) -> float:
        digits, *percent = tree.children
        if percent and not is_share:
            raise self._error(percent[0], "Only a chance or a share can be a percentage.")
        try:
            number = float(digits) / (100 if percent else 1)
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise self._error(digits, "There could stand a finite number, as -2.5 or 1e3.")
        return number

    def _error(self, where: Any, why: str) -> InputError:
        """At a character, a token, or a tree's first token."""
        where = where.children[0] if hasattr(where, "children") else where
        place = len(printable(self.text[: getattr(where, "start_pos", where)]))
        return InputError(
            f"Cannot read the rule at the mark.\n  {printable(self.text)}\n  {' ' * place}^\n{why}"
        )


def _word(token: str) -> Any:
    return token.lower().rstrip(" (")
