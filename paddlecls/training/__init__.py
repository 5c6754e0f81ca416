"""The two trainers, and the run that they leave behind."""
