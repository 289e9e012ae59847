"""What happens once, at the end of a job: its checks, its history's run, `Spider.finished` and the message."""
