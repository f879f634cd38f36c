"""Asking people through a page in their browser, and taking in the files that it gives."""
