"""Small pictures of the images that tasks announce.

Only the child process in `__main__` imports `pictures` and `exr`, and with them any decoder.
"""
