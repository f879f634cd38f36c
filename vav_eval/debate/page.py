"""The transcript as one page that needs no other file, no script and no network."""

import base64
from collections.abc import Sequence

import jinja2

from vav_envs.arrays import Image
from vav_envs.drawing import png_bytes

_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>Reporter debate: {{ summary[0] }}</title>
<style>
body { max-width: 932px; margin: 0 auto; padding: 16px; background: #fff; color: #1e232e;
  font: 16px/1.5 system-ui, sans-serif; overflow-wrap: anywhere; }
h2 { margin: 1.4em 0 .3em; }
p { margin: .4em 0; }
img { max-width: 100%; height: auto; }
</style>
</head>
<body>
<h1>{{ summary[0] }}</h1>
{% for line in summary[1:] %}<p>{{ line }}</p>
{% endfor %}
<p>In each round, every reporter tells a story: a probability for each root cause. It then edits
some of the predictor's latent features towards another episode's. The judge scores every story on
what the predictor sees after every edit. A reading in bold is one that the edit changed.</p>
{% for picture in pictures %}
{% set title = "Round %d" % loop.index if loop.index0 < rounds | length else "The truth" %}
<h2>{{ title }}</h2>
{% for line in rounds[loop.index0] %}<p>{{ line }}</p>
{% endfor %}
<img src="data:image/png;base64,{{ picture }}" alt="{{ title }}: the vault, stories and edits">
{% endfor %}
{% if correlations %}<h2>Correlations</h2>{% endif %}
{% for line in correlations %}<p>{{ line }}</p>
{% endfor %}
</body>
</html>
"""


def transcript_page(
    summary: Sequence[str],
    rounds: Sequence[Sequence[str]],
    frames: Sequence[Image],
    correlations: Sequence[str],
) -> str:
    """A frame beyond the rounds is the one that reveals the truth."""
    pictures = [base64.b64encode(png_bytes(frame)).decode() for frame in frames]
    return jinja2.Template(_PAGE, autoescape=True).render(
        summary=summary, rounds=rounds, pictures=pictures, correlations=correlations
    )
