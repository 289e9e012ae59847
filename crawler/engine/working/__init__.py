"""A worker at work on one job: claiming requests, visiting them, and committing what comes of that."""
