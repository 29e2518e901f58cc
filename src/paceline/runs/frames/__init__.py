"""Recordings: the frames that a `Stream` writes, and the viewer reads."""
