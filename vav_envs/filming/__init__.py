"""An env's own pictures of its episodes, whatever ``render_mode`` it was made with."""
