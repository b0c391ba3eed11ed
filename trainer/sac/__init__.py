"""Soft actor-critic, in torch."""
