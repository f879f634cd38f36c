"""Saved tests and reports."""
