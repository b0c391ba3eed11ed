"""The virtual board: the real firmware, as Cortex-M0+ code, wired to a simulated rig."""
