"""The host's end of the link to a board: ports, frames, the `Link` itself, and its logs."""
