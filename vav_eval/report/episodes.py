"""What the episodes were like, for a tester who has yet to set a bar."""

from collections import Counter
from collections.abc import Sequence

from vav_eval.episodes.record import Episode
from vav_eval.text import amount, counted, listed

_WORST = 3
_ENDINGS = {"terminated": "terminated", "truncated": "truncated", "cut": "cut off by VAV"}


def episodes_text(played: Sequence[Episode]) -> str:
    lengths = [episode.length for episode in played]
    span = counted(max(lengths), "step")
    if min(lengths) < max(lengths):
        span = f"{min(lengths):,} to {span}, {amount(sum(lengths) / len(lengths))} on average"
    endings = Counter(episode.ending for episode in played).most_common()
    ended = listed([f"{count:,} {_ENDINGS[ending]}" for ending, count in endings])
    text = f"Its episodes took {span}: {ended}."
    scores = sorted(episode.score for episode in played if not episode.cut)
    if len(set(scores)) > 1:
        worst = scores[: min(_WORST, len(scores) // 2)]
        text += f" The worst scored {listed([*map(amount, worst)])}."
    return text
