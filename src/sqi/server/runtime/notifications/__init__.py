"""Mail and chat messages: when one goes out, what it says, and handing it to Apprise."""
