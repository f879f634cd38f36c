"""Explaining a reporter debate."""

from vav_eval.debate.transcript import Transcript

__all__ = ["Transcript"]
