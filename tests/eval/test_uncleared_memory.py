import pytest

from vav_eval import verify


class Idle:
    def act(self, observation):
        return 0


class Counting(Idle):
    def reset(self):
        self.steps = 0


class Told(Counting):
    begin_episode = Counting.reset


@pytest.mark.parametrize(
    ("agent", "warned"),
    [(Counting(), True), (Counting().act, True), (Idle(), False), (Told(), False)],
)
def test_a_reset_that_is_never_called_is_named_before_the_verdict(agent, warned):
    report = verify(agent, "CartPole-v1", max_episodes=1, search=0)
    assert str(report).startswith("Warning: The agent's reset() is never called") == warned
