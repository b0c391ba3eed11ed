"""Q-learning in a table."""
