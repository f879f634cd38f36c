from collections import Counter
from itertools import product

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.toy_text import blackjack

from vav_envs import tabular_model
from vav_envs.reading.blackjack import read_blackjack
from vav_eval import verify

CARDS = {card: count / 13 for card, count in Counter(blackjack.deck).items()}


@pytest.mark.parametrize(("below", "score"), [(20, -0.350111146), (17, -0.07585166)])
def test_simple_players_have_their_known_scores(below, score):
    audit = verify(lambda seen: int(seen[0] < below), "Blackjack-v1", gamma=1, tests=[]).audit
    assert (audit.value, audit.optimal_value) == pytest.approx((score, -0.043113105), abs=1e-8)


class Deck:
    def __init__(self, cards):
        self.cards = list(cards)

    def choice(self, _):
        return self.cards.pop(0)


def real_sticks(base, player, dealer, drawn=()):
    """The chance of each reward, by the env's own step with every run of cards."""
    base.player, base.dealer, base.np_random = list(player), list(dealer), Deck(drawn)
    try:
        return Counter({base.step(0)[1]: np.prod([CARDS[card] for card in drawn])})
    except IndexError:
        return sum((real_sticks(base, player, dealer, (*drawn, c)) for c in CARDS), Counter())


@pytest.mark.parametrize(("natural", "sab"), list(product([False, True], repeat=2)))
def test_sticking_pays_as_the_envs_own_step_does(natural, sab):
    env = gym.make("Blackjack-v1", natural=natural, sab=sab)
    model = tabular_model(env)
    states = {name: state for state, name in model.state_names.items()}
    assert len({model.observation(state) for state in model.states}) == 280
    # Only these rules tell a natural from another soft 21, which looks the same.
    assert (model.views is not None) == (natural or sab)
    hands = {(1, 10): "a natural" if natural or sab else "soft 21", (1, 5, 5): "soft 21"}
    for player, name in (hands | {(10, 8): "hard 18"}).items():
        real, own = Counter(), Counter()
        for hidden, chance in CARDS.items():
            for reward, then in real_sticks(env.unwrapped, player, (10, hidden)).items():
                real[reward] += chance * then
        for outcome in model.outcomes(states[f"{name} against 10"], 0):
            own[model.weights[model.feature_ids[outcome]]] += model.probabilities[outcome]
        assert dict(own) == pytest.approx(dict(real), abs=1e-12)


def test_a_wrapper_that_hides_the_dealers_card_leaves_28_observations():
    env = gym.wrappers.TransformObservation(gym.make("Blackjack-v1"), lambda seen: seen[::2], None)
    assert len(np.unique(tabular_model(env).views)) == 28


def test_flattened_observations_are_the_envs_own():
    env = gym.wrappers.FlattenObservation(gym.make("Blackjack-v1"))
    model = tabular_model(env)
    state = next(s for s, name in model.state_names.items() if name == "soft 13 against an ace")
    assert np.flatnonzero(model.observation(state)).tolist() == [13, 32 + 1, 43 + 1]


def test_other_rules_are_not_taken_for_blackjacks(monkeypatch):
    doubled = gym.wrappers.TransformReward(gym.make("Blackjack-v1"), lambda reward: 2 * reward)
    assert read_blackjack(doubled) is None
    monkeypatch.setattr(blackjack, "draw_card", lambda rng: int(rng.integers(1, 6)))
    assert read_blackjack(gym.make("Blackjack-v1")) is None
