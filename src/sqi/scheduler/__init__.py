"""The scheduler: a pure state machine, with no I/O, clock or randomness.

`machine.apply` takes an event and the time; `machine.conclude` ends a batch of events by placing
work, and returns the batch's effects. Its caller commits the changes among them in one
transaction, and only then sends the messages.
"""
