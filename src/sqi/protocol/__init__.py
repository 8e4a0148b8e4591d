"""What servers, workers and clients say to each other."""
