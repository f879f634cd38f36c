"""Gymnasium's Blackjack, from its rules.

Cards come from an endless deck, so the dealer's hidden card is independent of all that the player
sees and does, and can be drawn when the player sticks. A hand matters only by its total, whether
an ace counts as 11, and, under ``natural`` or ``sab``, whether it is a natural.
"""

import sys
from collections import Counter, defaultdict
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from vav_envs import layers
from vav_envs.layers import Env
from vav_envs.reading.payment import Payment
from vav_envs.reading.reading import Reading
from vav_envs.reading.real_steps import check_claim, trying
from vav_envs.reading.viewing import is_view, viewed
from vav_envs.tabular.following import Contradiction
from vav_envs.tabular.levels import reward_levels
from vav_envs.tabular.model import Detail, TabularModel

_MODULE = "gymnasium.envs.toy_text.blackjack"
_DECK = [*range(1, 11), 10, 10, 10]
_CARDS = {card: count / len(_DECK) for card, count in Counter(_DECK).items()}
_STEPS, _RESETS = 1_000, 0


class _Hand(NamedTuple):
    total: int = 0
    soft: bool = False
    natural: bool = False

    def plus(self, card: int) -> "_Hand":
        hard = self.total - 10 * self.soft + card
        soft = (self.soft or card == 1) and hard <= 11
        return _Hand(hard + 10 * soft, soft)


_State = tuple[_Hand, int]
"""The player's hand, and the card that the dealer shows."""


def read_blackjack(env: Env) -> Reading | None:
    base: Any = layers.layers(env)[-1]
    wrappers = layers.active_wrappers(env)
    if not _is_stock(base) or not all(map(is_view, wrappers)):
        return None
    with trying(env):
        model = viewed(_model(env, base), wrappers)
    reading = Reading(Payment(model.feature_names, model.weights, "levels"), model)
    try:
        check_claim(env, reading, steps=_STEPS, resets=_RESETS)
    except Contradiction:
        return None  # Something was changed, so these are not its rules.
    return reading


def _is_stock(base: Env) -> bool:
    module = sys.modules.get(_MODULE)
    if module is None or not isinstance(base, module.BlackjackEnv) or module.deck != _DECK:
        return False
    return layers.has_methods_of(base, module.BlackjackEnv, ("step", "reset", "_get_obs"))


def _model(env: Env, base: Any) -> TabularModel:
    dealt: dict[_Hand, float] = defaultdict(float)
    for first, second in product(_CARDS, repeat=2):
        hand = _dealt(first, second)
        hand = hand if base.sab or base.natural else hand._replace(natural=False)
        dealt[hand] += _CARDS[first] * _CARDS[second]
    hands = {*dealt, _Hand(21), _Hand(21, soft=True)}
    numbers = {state: i for i, state in enumerate(product(sorted(hands), _CARDS))}
    rows = [row for state in numbers for row in (_stick(base, state), _hit(state))]
    owners = np.repeat(np.arange(len(rows)) // 2, list(map(len, rows)))
    afters, rewards = zip(*(outcome for row in rows for outcome in row), strict=True)
    paid = np.array([reward or 0.0 for reward in rewards])
    names, weights = reward_levels(paid)
    return TabularModel(
        offsets=np.cumsum([0, *map(len, rows)]),
        next_states=np.array([numbers.get(*pair) for pair in zip(afters, owners, strict=True)]),
        probabilities=np.array([chance for row in rows for chance in row.values()]),
        terminated=np.array([reward is not None for reward in rewards]),
        feature_ids=weights.searchsorted(paid),
        feature_vectors=np.eye(len(names)),
        start=np.array([dealt[hand] * _CARDS[shown] for hand, shown in numbers]),
        feature_names=names,
        weights=weights,
        gamma=layers.usable_gamma(env),
        gamma_stated=layers.own_gamma(env) == layers.usable_gamma(env),
        action_names=("stick", "hit"),
        name=layers.env_name(env),
        observations=tuple(map(_observation, numbers)),
        state_names={number: _name(state) for state, number in numbers.items()},
        time_limit=layers.time_limit(env),
        details=[Detail(_observation(after), {}) for after in afters],
    )


def _hit(state: _State) -> dict[tuple[_State, float | None], float]:
    """The chance of each next state and final reward, which is None if the game goes on."""
    outcomes: dict[tuple[_State, float | None], float] = defaultdict(float)
    for card, chance in _CARDS.items():
        hand = state[0].plus(card)
        outcomes[(hand, state[1]), -1.0 if hand.total > 21 else None] += chance
    return outcomes


def _stick(base: Any, state: _State) -> dict[tuple[_State, float | None], float]:
    hand, shown = state
    outcomes: dict[tuple[_State, float | None], float] = defaultdict(float)
    for hidden, chance in _CARDS.items():
        dealer = _dealt(shown, hidden)
        for score, then in _final_scores(dealer).items():
            reward = float(np.sign(hand.total - score))
            if hand.natural and base.sab:
                reward = 0.0 if dealer.natural else 1.0
            elif hand.natural and reward == 1:
                reward = 1.5
            outcomes[state, reward] += chance * then
    return outcomes


def _dealt(first: int, second: int) -> _Hand:
    hand = _Hand().plus(first).plus(second)
    return hand._replace(natural=hand.total == 21)


@cache
def _final_scores(dealer: _Hand) -> dict[int, float]:
    """The dealer draws to 17, and scores 0 when bust."""
    if dealer.total >= 17:
        return {dealer.total * (dealer.total <= 21): 1.0}
    scores: dict[int, float] = defaultdict(float)
    for card, chance in _CARDS.items():
        for score, then in _final_scores(dealer.plus(card)).items():
            scores[score] += chance * then
    return scores


def _observation(state: _State) -> tuple[int, int, int]:
    return state[0].total, state[1], int(state[0].soft)


def _name(state: _State) -> str:
    hand, shown = state
    held = "a natural" if hand.natural else f"{'soft' if hand.soft else 'hard'} {hand.total}"
    return f"{held} against {'an ace' if shown == 1 else shown}"
