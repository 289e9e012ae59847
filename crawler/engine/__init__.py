"""The engine: from a spider and its settings to a finished job.

Start reading at `run.py`, the one entry. The main loop is in `working/worker.py`.
"""
