"""Files that travel with a job: finding and uploading its inputs, and downloading its outputs."""
