"""Where "take this action, then follow the policy" goes, for showing a preference question."""

import heapq

from vav_envs.arrays import Ints
from vav_envs.tabular.model import TabularModel
from vav_envs.trajectory import Route

_MAX_STEPS = 200
_MAX_ROUTES = 4
_MAX_EXPANSIONS = 100


def likeliest_routes(
    model: TabularModel, policy: Ints, state: int, action: int
) -> tuple[Route, ...]:
    """The one route in a deterministic world, and otherwise a few that are likely.

    In a lottery a route that comes back to a state is cut short there, as it need not repeat.
    """
    branches: list[tuple[float, tuple[int, ...], tuple[int, ...], bool]] = [
        (-1.0, (state,), (), False)
    ]
    routes: list[Route] = []
    while branches and len(routes) < _MAX_ROUTES:
        chance, states, actions, ended = heapq.heappop(branches)
        # The first step is not the policy's, so a loop can only start after it.
        first = 0 if action == policy[state] else 1
        while not (ended or states[-1] in states[first:-1] or len(actions) == _MAX_STEPS):
            chosen = int(policy[states[-1]]) if actions else action
            likeliest, *others = sorted(
                (chance * share, (*states, following), (*actions, chosen), ends)
                for (following, ends), share in _merged(model, states[-1], chosen).items()
            )
            for other in others[: max(0, _MAX_EXPANSIONS - len(branches))]:
                heapq.heappush(branches, other)
            chance, states, actions, ended = likeliest
        loops = not ended and chance == -1 and states[-1] in states[first:-1]
        loop_start = states.index(states[-1], first) if loops else None
        routes.append(Route(states, actions, -chance, loop_start, not (ended or loops)))
    return tuple(sorted(routes, key=lambda route: -route.probability))


def _merged(model: TabularModel, state: int, action: int) -> dict[tuple[int, bool], float]:
    shares: dict[tuple[int, bool], float] = {}
    for outcome in model.outcomes(state, action):
        key = int(model.next_states[outcome]), bool(model.terminated[outcome])
        shares[key] = shares.get(key, 0.0) + float(model.probabilities[outcome])
    return shares if len(shares) > 1 else dict.fromkeys(shares, 1.0)
