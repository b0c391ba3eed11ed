"""A graph as integer arithmetic: C, and the Python reference that it equals bit for bit."""
