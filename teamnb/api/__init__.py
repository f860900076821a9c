"""Hub, Room and Task: what users hold."""
