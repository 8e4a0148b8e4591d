"""A worker whose tasks run as the user `nobody`. It needs root."""


def start_worker_for_nobody(farm, data_dir, **env):
    token = (farm.server_dir / "join-token").read_text().strip()
    flags = ["--name", "worker", "--data-dir", data_dir, "--join-token", token]
    env |= {"SQI_WORKER_RUN_AS_USER": "nobody", "FARM_KEY": token}
    farm.preloader = None  # a fork's command line, which a test reads, would be the preloader's
    farm.workers["worker"] = farm.spawn("worker", "sqi-worker", "start", *flags, env=env)
    farm.wait_for_worker("worker")
    return farm.workers["worker"], token
