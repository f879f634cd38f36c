"""Whether a reward is safe to train on.

``run`` works out what any kind of proxy pays for each action. ``endless`` and ``limited`` find
the worst policy that is optimal for it, ``hidden`` bounds what changes where an agent cannot see
everything, and ``words`` writes the report. With no model, ``hacking`` optimises the proxy as
``playing`` pays it, and ``hack_words`` writes the report.
"""
