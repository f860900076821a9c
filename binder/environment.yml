# Binder's server. Its images stop at Python 3.14, so postBuild makes the kernel an environment of its own.
channels:
  - conda-forge
dependencies:
  - python=3.14
  - pip
  - pip:
      - anywidget>=0.11
