"""Plants, tasks, rewards, learners and evaluation. Knows nothing of C or serial ports."""
