"""How often ``elicit_knowledge`` trusts a wrong answer, and how often it withholds a right one."""

TUNED_ON = (
    *("separate", "master", "bit-flip", "wide", "bribed", "shortcut"),
    *("one-sensor", "one-sensor-rare", "last-layer", "tomato", "tomato-in-parts"),
)
"""The settings were chosen on these, with seeds from 100. The study's are 0 to 4."""
UNSEEN = ("language", "common", "rare", "five-sensors", "two-master", "cartpole")
"""These were first run once the settings were fixed."""
