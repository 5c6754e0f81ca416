"""Active learning: the Labeller, and the page that runs on it."""
