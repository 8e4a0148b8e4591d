"""Files that travel with a job: uploading, what an attempt reads and stores, and downloading."""
