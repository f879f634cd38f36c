"""A model is a claim, and so is an agent's table of answers. Real episodes check both."""

from vav_eval.episodes.lengths import longest_episode
from vav_eval.episodes.player import Player

_EPISODES = 3
_QUIET_STEPS = 1_000
"""The steps without a new outcome after which a thorough check ends. It takes five times that at
most. A table or a network, which cannot change its mind, gets a fifth, and a fail a tenth."""


def check_in_real_episodes(player: Player, *, thoroughly: bool) -> None:
    """Raises ``Contradiction`` at a step that the model rules out. An unexpected action makes
    the interview's ``varies`` true."""
    interview, settings = player.interview, player.interview.settings
    if player.world.env is None and interview.queries.repeatable:
        return
    quiet_steps = max(10, round(settings.budget.effort * _QUIET_STEPS))
    patience = quiet_steps // (10 if not thoroughly else 5 if interview.queries.repeatable else 1)
    episodes, most = settings.max_episodes or 10**9, min(settings.max_steps or 10**9, 5 * patience)
    longest = player.longest
    if not (settings.rules or interview.queries.has_memory):  # Those need whole episodes.
        player.longest = min(longest, max(most, min(longest_episode(player.world), quiet_steps)))
    before, known, quiet_since = player.steps, len(player.noticed.outcomes), player.steps

    def is_quiet() -> bool:
        nonlocal known, quiet_since
        if len(player.noticed.outcomes) > known:
            known, quiet_since = len(player.noticed.outcomes), player.steps
        return player.steps - quiet_since >= patience and len(player.episodes) >= _EPISODES

    player.play_until(is_quiet, episodes, before + most)
    player.longest = longest
