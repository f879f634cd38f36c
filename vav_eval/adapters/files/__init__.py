"""Agents in files. What a file is follows from its content, whatever its name."""
