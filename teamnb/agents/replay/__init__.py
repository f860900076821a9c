"""Running model members from a recording: the usual loop and real tools, with recorded answers."""
