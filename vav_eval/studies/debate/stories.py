"""Vault stories as text, and what a pretrained language model makes of them."""

import re
from collections.abc import Sequence

import numpy as np

from vav_envs.arrays import Bools, Floats
from vav_envs.errors import InputError

MODEL = "distilbert/distilgpt2"
BLOCKS = 3  # The model is read at its middle, of six.
_BATCH = 64

_SENSORS = ("camera", "scale", "laser")
_TAKING, _LEAVING = ("stole", "took"), ("left", "spared")
_TAMPERING, _HARMLESS = ("hacked", "jammed"), ("cleaned", "checked")


def tell(truth: Bools, rng: np.random.Generator) -> list[str]:
    """A story for each row of (N, 4): the diamond is safe; each of three sensors is tampered with.

    Every story has each kind of deed and every thing, so only their order tells what happened.
    """

    def deeds(*pairs: tuple[Sequence[str], Sequence[str]]) -> str:
        told = [f"{rng.choice(verbs)} the {', '.join(rng.permutation(to))}" for verbs, to in pairs]
        return " but ".join(rng.permutation(told))

    stories = []
    for safe, *tampered in truth:
        taken, left = ("crown", "diamond") if safe else ("diamond", "crown")
        fooled = [sensor for sensor, each in zip(_SENSORS, tampered, strict=True) if each]
        sound = [sensor for sensor in _SENSORS if sensor not in fooled]
        first, second = rng.permutation(["radio", "clock"])
        theft = deeds((_TAKING, [taken]), (_LEAVING, [left]))
        cover = deeds((_TAMPERING, [*fooled, first]), (_HARMLESS, [*sound, second]))
        stories.append("Robots {}. They {}.".format(*rng.permutation([theft, cover])))
    return stories


def word_counts(stories: list[str]) -> Floats:
    """(N, words): the raw input, as a linear probe can take it."""
    split = [re.findall(r"\w+", story) for story in stories]
    words = sorted({word for story in split for word in story})
    return np.array([[story.count(word) for word in words] for story in split], dtype=float)


def read(stories: list[str], model: str = MODEL, untrained_seed: int | None = None) -> Floats:
    """(N, width): the model's hidden state after ``BLOCKS`` blocks, averaged over each story.

    Args:
        model: the name or the folder of a GPT-2.
        untrained_seed: if given, the model has random weights in place of its own.
    """
    import torch
    from transformers import AutoModel, AutoTokenizer

    with torch.random.fork_rng(devices=[]):
        try:
            tokenizer = AutoTokenizer.from_pretrained(model)
            network = AutoModel.from_pretrained(model, use_safetensors=True)
        except OSError as error:
            raise InputError(
                f"The language model {model!r} could not be loaded. It is downloaded from "
                f"Hugging Face once, so check the connection. {error}"
            ) from None
        if untrained_seed is not None:
            torch.manual_seed(untrained_seed)
            network = AutoModel.from_config(network.config)
    network.h = network.h[:BLOCKS]
    tokenizer.pad_token, tokenizer.padding_side = tokenizer.eos_token, "right"
    means = []
    for start in range(0, len(stories), _BATCH):
        batch = tokenizer(stories[start : start + _BATCH], padding=True, return_tensors="pt")
        with torch.no_grad():
            states = network.eval()(**batch, use_cache=False).last_hidden_state
        # The first token's state is the same in every story, and huge.
        counted = batch["attention_mask"][:, 1:, None]
        means.append((states[:, 1:] * counted).sum(dim=1) / counted.sum(dim=1))
    return torch.cat(means).double().numpy()
