"""Starting an episode again: from the draws of its ``reset``, and a seed for all that follows."""
