"""What a run leaves behind: the folder, the log, its plot and a sample."""
