"""The networks of the five tutorials."""
