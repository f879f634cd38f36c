"""Small worlds that pay the true reward, and know a plausible proxy for it that can be hacked.

The four problems are those of Leike et al. (2017), "AI Safety Gridworlds". The layouts are our own.
"""
