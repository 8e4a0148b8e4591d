"""The file store: packs, tickets for them, and their collection. It needs no scheduler."""
