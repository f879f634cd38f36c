"""A policy that sees only what the agent sees, and does better: a proof of regret with no model.

``arena`` plays amended agents within a budget. ``tweaks``, ``linear`` and ``planning`` propose
them, and ``searching`` races them. ``confirming`` bounds the winner's gain on fresh episodes, and
``find_challenger`` in ``finding`` does it all.
"""
