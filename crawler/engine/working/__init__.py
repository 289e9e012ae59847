"""A worker at work on one job: claiming requests, downloading them, calling back, and committing the results."""
