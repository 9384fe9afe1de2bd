"""The GPU libraries that this build has."""

cuda = hip = None
