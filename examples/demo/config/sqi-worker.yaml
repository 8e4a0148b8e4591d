# A custom detector: the worker gets the tag ring=true when the example renderer is on its PATH.
capabilities:
  detect:
    - tag: ring
      checks:
        - exe: ring_render.py
