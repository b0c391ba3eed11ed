"""Proximal policy optimisation, compiled by numba."""
