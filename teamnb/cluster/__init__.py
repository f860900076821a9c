"""Runs and trials on Dask workers. Dask only finds a process for each: every rule stays in the hub's store."""
