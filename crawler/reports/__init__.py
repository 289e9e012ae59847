"""What a running job records about itself, and the diagnosis drawn from that. The engine writes; the monitor reads."""
