"""Figures from labels and probabilities. No Paddle here."""
