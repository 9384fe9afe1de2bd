"""The step and the loop, with their ranks, signals and checkpoints."""
