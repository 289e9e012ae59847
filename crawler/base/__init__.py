"""What every package may use: errors, logs, text files, counters and asyncio helpers."""
