"""A reader for each kind of file that declares a plug-in. None of them runs what it reads."""
