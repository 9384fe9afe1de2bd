"""Memory, disk and time, worked out before any weight is read."""
