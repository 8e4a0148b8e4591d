"""What tasks have done: attempts, logs, failures, outputs and previews."""
