"""The controller: the background loop, dispatch and leases. Life cycle only."""
