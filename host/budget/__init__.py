"""Whether a policy's firmware fits a board, known before anything is built or downloaded."""
