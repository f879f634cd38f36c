"""An env's own pictures of its episodes, whatever ``render_mode`` it was made with."""


class NoFrames(Exception):
    """Why an env gives no pictures, as a clause."""
