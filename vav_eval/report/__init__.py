"""A verdict with its evidence: in the terminal, as JSON, as HTML, and in a viewer."""
