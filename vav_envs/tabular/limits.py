"""The largest finite model that is accepted. Sizes are checked before anything is allocated."""

from vav_envs.errors import NoModelError

MAX_STATES = 4_000_000
MAX_FEATURES = 1_000
MAX_ENTRIES = 128_000_000
"""States × actions × features: one table of successor features, at 8 bytes an entry."""


def check_size(what: str, n_states: int, n_actions: int, n_features: int) -> None:
    for count, limit, unit in (
        (n_states, MAX_STATES, "states"),
        (n_features, MAX_FEATURES, "features"),
        (n_states * n_actions * n_features, MAX_ENTRIES, "states × actions × features"),
    ):
        if count > limit:
            raise NoModelError(
                f"{what} is too large: it has {count:,} {unit}; the limit is {limit:,}."
            )
