"""What a model can be trained for. Each task is one file, which names its class `TASK`."""
