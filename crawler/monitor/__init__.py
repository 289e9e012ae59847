"""Read-only views of a store, for `crawler status`, the live page and Prometheus. Start reading at `watcher.py`."""
