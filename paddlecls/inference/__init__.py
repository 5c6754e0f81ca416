"""The saved model, and running it."""
