"""How a process finds its server, and knows that it is the right one."""
