"""The hand-written C99 that runs on a board, shipped as package data."""
