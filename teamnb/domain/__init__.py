"""Records, states, errors and settings. No I/O and no clock."""
