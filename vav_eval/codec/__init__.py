"""Dataclasses, spaces and worlds as JSON, and the writers of saved files."""
