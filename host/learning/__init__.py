"""Learning on a rig: episodes over the link, and a learner that never holds them up."""
