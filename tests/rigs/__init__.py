"""Real parts for tests to stand on: a model provider, child processes, a kernel and JupyterLab."""
