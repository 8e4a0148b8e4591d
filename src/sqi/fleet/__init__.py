"""A client of the API that starts workers by demand, on Slurm, Kubernetes or a cloud."""
