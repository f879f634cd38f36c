"""Experiments and benchmarks that anyone can run again. Each module holds one ``STUDY``."""

STUDIES = {
    "figures": "the Island and Lava panels of Brown et al.",
    "grid": "accuracy and questions of each test on random grids",
    "driver": "from simulated people's preferences to a driving test",
    "pendulum": "from simulated people's preferences to verdicts, with no planner",
    "debate": "each claim of the debate paper, tested",
    "debate-hard": "the debate on hard vaults and with learned mechanisms, beside tuned probes",
    "debate-language": "the debate on a language model's latent",
    "debate-knowledge": "how often elicit_knowledge trusts a wrong answer, or withholds a good one",
    "debate-proposal": "debates of up to eight simulators, and what importances point at",
    "rollout": "how often the rollout test gives a wrong verdict",
    "rules": "each form of rule, against brute force and at its threshold",
    "rare": "chances from one in ten thousand to one in a hundred million, against the truth",
    "search": "failures found by the search, by random episodes and by a fuzzer",
    "worlds": "wrong goals found across worlds, and what the short tests miss",
    "values": "the weights of planners and networks, found again, and what follow catches",
    "challenger": "what a challenger gains of the true regret, and the hacks that it finds",
    "ranges": "ranges against known edges, planted cues, and training on failures",
    "speed": "time and memory, each beside its baseline",
}
