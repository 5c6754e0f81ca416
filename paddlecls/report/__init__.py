"""Plots, the report and the VisualDL log."""
