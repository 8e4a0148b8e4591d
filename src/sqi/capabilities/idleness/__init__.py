"""How long nobody has touched the machine. Unlike hardware, it is asked every second."""
