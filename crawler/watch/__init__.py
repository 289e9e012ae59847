"""Watching a catalogue: the checks on a job, the message about it, and the schedule of its rounds."""
