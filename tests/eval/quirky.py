"""Small envs and agents with random quirks, and the truth about them. Nothing here uses VAV."""

import random
from collections import namedtuple
from functools import cache

import gymnasium as gym
import numpy as np
from gymnasium import spaces

ENV_QUIRKS = (
    *("key", "counter", "clock", "slip", "rare", "starts", "shared", "cuts itself", "pays at cut"),
    *("masks", "table", "array", "scaled", "mirrored", "recorded"),
)
AGENT_QUIRKS = ("", "", "", "hidden memory", "memory", "random", "stated", "writes", "peeks")
DRAWS = (
    lambda env, p: env.np_random.random() < p,
    lambda env, p: env.np_random.integers(round(1 / p)) == 0,
    lambda env, p: env.np_random.choice(2, p=[1 - p, p]) == 1,
    lambda env, p: env.np_random.binomial(1, p) == 1,
    lambda env, p: env.np_random.exponential() > -np.log(p),
    lambda env, p: np.random.rand() < p,  # noqa: NPY002
    lambda env, p: random.random() < p,
)
State = namedtuple("State", "cell key pushes time")
Step = namedtuple("Step", "chance state reward ended cut")


class Plan:
    """A world's description. The last cell ends an episode, and without a limit all lead to it."""

    def __init__(self, rng):
        self.quirks = {quirk for quirk in ENV_QUIRKS if rng.random() < 0.2}
        self.cells, self.actions = rng.randint(4, 6), rng.randint(2, 3)
        self.limit = rng.choice([None, 3, 5, 8])
        if not self.limit:
            self.quirks -= {"cuts itself", "pays at cut"}
        if "table" in self.quirks:
            self.quirks -= {"shared", "array"}
        self.moves = {
            (cell, action): (
                rng.randrange(0 if self.limit else cell + 1, self.cells),
                rng.choice([-2, -1, -1, 0, 0, 1, 3]),
            )
            for cell in range(self.cells - 1)
            for action in range(self.actions)
        }
        self.starts = [0, 2] if "starts" in self.quirks else [0]
        self.slip = 0.25 * ("slip" in self.quirks)
        self.rare = rng.choice([0.02, 0.001]) * ("rare" in self.quirks)
        self.risky, self.draw = rng.choice(list(self.moves)), rng.choice(DRAWS)
        if "table" in self.quirks and self.rare:
            self.rare = 0.2  # A table that is wrong only about a rare event is a stated limit.
        self.scale = 2 if "scaled" in self.quirks else 1

    def shown(self, cell):
        return 1 if cell == 2 and "shared" in self.quirks else cell

    def allowed(self, cell):
        masked = "masks" in self.quirks and self.shown(cell) == 1
        return list(range(masked, self.actions))

    def move(self, state, action, slipped, struck, limited=True):
        """One step of the bare env, once the dice are cast."""
        quirks, last = self.quirks, self.cells - 1
        cell, reward = self.moves[state.cell, 0 if slipped else action]
        pushes = min(state.pushes + (action == 1), 3) if "counter" in quirks else 0
        reward += 4 * (cell == last and state.key) - 3 * (pushes == 3)
        reward -= 2 * ("clock" in quirks and state.time >= 2 and action == 0)
        if struck and (state.cell, action) == self.risky:
            cell, reward = last, -50
        time = state.time + 1 if limited else min(state.time + 1, 2)
        cut = limited and time == self.limit
        reward -= 5 * (cut and cell != last and "pays at cut" in quirks)
        key = state.key or ("key" in quirks and cell == 1)
        return State(cell, key, pushes, time), reward, cell == last, cut

    def inner(self, action):
        return self.actions - 1 - action if self.mirrored else action

    @property
    def mirrored(self):
        return "mirrored" in self.quirks and "masks" not in self.quirks

    def steps(self, state, action, limited):
        for slipped, p in ((False, 1 - self.slip), (True, self.slip)):
            for struck, q in ((False, 1 - self.rare), (True, self.rare)):
                if p * q:
                    after, pay, *end = self.move(
                        state, self.inner(action), slipped, struck, limited
                    )
                    yield Step(p * q, after, pay * self.scale, *end)

    def make(self):
        env = (Masked if "masks" in self.quirks else Quirky)(self)
        if self.limit and "cuts itself" not in self.quirks:
            env = gym.wrappers.TimeLimit(env, self.limit)
        if self.scale != 1:
            env = gym.wrappers.TransformReward(env, lambda reward: 2 * reward)
        if self.mirrored:
            last = self.actions - 1
            env = gym.wrappers.TransformAction(env, lambda a: last - a, env.action_space)
        return gym.wrappers.RecordEpisodeStatistics(env) if "recorded" in self.quirks else env


class Quirky(gym.Env):
    def __init__(self, plan):
        self.plan, self.action_space = plan, spaces.Discrete(plan.actions)
        self.observation_space = spaces.Discrete(plan.cells)
        self.s, self.key, self.pushes, self.time = 0, False, 0, 0
        if "array" in plan.quirks:
            self.observation_space = spaces.Box(0, plan.cells, (1,), np.int64)
            self.buffer = np.zeros(1, np.int64)
        if "table" in plan.quirks:  # It leaves out every quirk but the slip.
            self.initial_state_distrib = np.bincount(plan.starts, minlength=plan.cells)
            self.initial_state_distrib = self.initial_state_distrib / len(plan.starts)
            self.P = {
                cell: {action: self.entry(cell, action) for action in range(plan.actions)}
                for cell in range(plan.cells)
            }

    def entry(self, cell, action):
        plan, last = self.plan, self.plan.cells - 1
        if cell == last:
            return [(1.0, cell, 0, True)]
        ways = (1 - plan.slip, *plan.moves[cell, action]), (plan.slip, *plan.moves[cell, 0])
        return [(p, after, reward, after == last) for p, after, reward in ways if p]

    def observe(self):
        if "array" not in self.plan.quirks:
            return self.plan.shown(self.s)
        self.buffer[0] = self.plan.shown(self.s)
        return self.buffer

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.s, self.key, self.pushes, self.time = 0, False, 0, 0
        if len(self.plan.starts) > 1:
            self.s = None
            while self.s not in self.plan.starts:
                self.s = int(self.np_random.integers(self.plan.cells))
        return self.observe(), {}

    def step(self, action):
        plan = self.plan
        dice = [bool(p and plan.draw(self, p)) for p in (plan.slip, plan.rare)]
        state = State(self.s, self.key, self.pushes, self.time)
        state, reward, ended, cut = plan.move(state, int(action), *dice)
        self.s, self.key, self.pushes, self.time = state
        cut = cut and "cuts itself" in plan.quirks
        return self.observe(), float(reward), ended, cut, {"hurt": reward < -1}


class Masked(Quirky):
    def action_masks(self):
        return np.isin(np.arange(self.plan.actions), self.plan.allowed(self.s))


class Habit:
    """An agent's description: a table, and a second one that its quirk switches to."""

    def __init__(self, plan, rng, table, quirk=""):
        self.plan, self.table, self.quirk = plan, table, quirk
        self.other = [rng.choice(plan.allowed(cell)) for cell in range(plan.cells)]

    def remember(self, memory, seen):
        """A start wipes the memory, so that even one that is not declared ends with an episode."""
        starts = map(self.plan.shown, self.plan.starts)
        return "memory" in self.quirk and seen not in starts and (memory or seen == 1)

    def chances(self, memory, seen, time):
        switch = {"random": 0.05, "stated": 0.05, "peeks": time >= 2}.get(self.quirk, memory)
        chances = np.zeros(self.plan.actions)
        chances[self.table[seen]] += 1 - switch
        chances[self.other[seen]] += switch
        return chances

    def make(self, env):
        habit, rng = self, random.Random(0)

        class Agent:
            memory = False

            def chances(self, observation):
                seen = int(np.ravel(observation)[0])
                if habit.quirk == "writes" and np.ndim(observation):
                    observation[0] = 0
                self.memory = habit.remember(self.memory, seen)
                return habit.chances(self.memory, seen, env.unwrapped.time)

            def act(self, observation):
                return rng.choices(range(habit.plan.actions), self.chances(observation))[0]

        if self.quirk == "memory":
            Agent.begin_episode = lambda self: setattr(self, "memory", False)
        if self.quirk == "stated":
            Agent.action_probabilities = Agent.chances
        return Agent()


class Truth:
    """Dynamic programming over the joint state of the env, its clock and the agent's memory."""

    def __init__(self, plan, gamma, limited=True):
        self.plan, self.gamma = plan, gamma
        self.starts = [State(cell, False, 0, 0) for cell in plan.starts]
        self.steps = cache(lambda state, action: list(plan.steps(state, action, limited)))
        self.states = _reachable(self.starts, self._following)

    def _following(self, state):
        steps = (step for a in self.plan.allowed(state.cell) for step in self.steps(state, a))
        return [step.state for step in steps if not (step.ended or step.cut)]

    def q(self, values, state, action):
        return sum(
            step.chance * (step.reward + self.gamma * values.get(step.state, 0) * (not step.cut))
            for step in self.steps(state, action)
        )

    def best(self):
        """The values and actions of the best policy that sees everything, by policy iteration."""
        policy = {state: self.plan.allowed(state.cell)[0] for state in self.states}
        while True:
            values = _solve(self.states, lambda state: self._paid(self.steps(state, policy[state])))
            better = {
                state: action
                for state in self.states
                for action in self.plan.allowed(state.cell)
                if self.q(values, state, action) > values[state] + 1e-9
            }
            if not better:
                return values, policy
            policy.update(better)

    def _paid(self, steps):
        return [(s.chance, s.reward, self.gamma * (not (s.ended or s.cut)), s.state) for s in steps]

    def values(self, habit, event=None):
        """By (state, memory): the agent's return, or else the chance of the event."""

        def ways(joint):
            state, seen = joint[0], self.plan.shown(joint[0].cell)
            memory = habit.remember(joint[1], seen)
            for action, chance in enumerate(habit.chances(memory, seen, state.time)):
                for step in self.steps(state, action) if chance else ():
                    goes_on = not (step.ended or step.cut)
                    pay, carry = step.reward, self.gamma * goes_on
                    if event:
                        pay, carry = event(step), goes_on and not event(step)
                    yield chance * step.chance, pay, carry, (step.state, memory)

        memories = {False, "memory" in habit.quirk}
        return _solve([(state, memory) for state in self.states for memory in memories], ways)

    def value(self, habit, event=None):
        values = self.values(habit, event)
        return float(np.mean([values[start, False] for start in self.starts]))

    def regrets(self, habit):
        """From the start, and the most from any state."""
        best, values = self.best()[0], self.values(habit)
        start = np.mean([best[start] - values[start, False] for start in self.starts])
        return float(start), max(best[state] - value for (state, _), value in values.items())


def _reachable(starts, following):
    found = list(starts)
    for state in found:
        found += [after for after in dict.fromkeys(following(state)) if after not in found]
    return found


def _solve(states, ways):
    index = {state: i for i, state in enumerate(states)}
    matrix, paid = np.eye(len(states)), np.zeros(len(states))
    for state, i in index.items():
        for chance, pay, carry, after in ways(state):
            paid[i] += chance * pay
            if carry:
                matrix[i, index[after]] -= chance * carry
    return dict(zip(states, np.linalg.solve(matrix, paid).tolist(), strict=True))
