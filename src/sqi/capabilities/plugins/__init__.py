"""The plug-ins of each install. `formats` reads the files that declare them."""
