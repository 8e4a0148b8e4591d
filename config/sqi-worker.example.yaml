# A worker needs no configuration. To change something, copy this file to sqi-worker.yaml in
# ./config, ~/.sqi or /etc/sqi, and keep only what you need. Then check the result with
#
#   sqi-worker start --dry-run
#
# docs/reference/worker-configuration.md describes every setting.

worker:
  # The default is the host name.
  name: render-01

  # The default is the server that this user runs on this machine.
  server_url: http://127.0.0.1:8080

  # From `sqi tokens create --role worker`. SQI_WORKER_JOIN_TOKEN keeps it out of this file.
  # join_token: ...

  # The fingerprint of the farm's certificate authority, as in the join command that the server
  # prints. See docs/admin/security.md.
  # server_pin: ...

  # data_dir: /var/lib/sqi/worker

  # Run tasks as this user, who cannot read the worker's credential. Start the worker as root.
  # run_as_user: render

  # The most that it keeps of uploaded jobs' files, besides those of running tasks.
  cache_size_mb: 20480

  # For a workstation: the hours in which it renders, by its own clock, such as
  # ["Mon-Fri 19:00-08:00", "Sat-Sun"]. With neither this nor idle_after it renders at any time.
  schedule: []

  # It also renders once nobody has touched it for this long. 0s for never.
  idle_after: 0s

  # When the machine is needed again, running tasks are handed back, or they may `finish`.
  on_return: hand_back

  # Kill running tasks before a server that is out of reach may give them to another worker.
  stop_on_disconnect: false

  # Leave the farm, and its worker list, after this long without a task. 0s stays for ever.
  exit_when_idle: 0s

  # Hand tasks back and leave shortly before the process is this old. 0s for no limit.
  time_limit: 0s

  # The first SIGTERM hands tasks back at once, also if it reaches the tasks first.
  preemptible: false

  # Jobs ask for it as attr.worker.computelocation.
  compute_location: studio-a

  # Serve only this farm or queue, by id or name. Empty serves all.
  farm_id: ""
  queue_id: ""

  # debug, info, warning or error.
  log_level: info

  # text, or json for one object a line.
  log_format: text

  # Manual tags win over detected ones.
  capability_tags:
    - maya=true    # installed in an unusual place; the presets need the value "true"
    - arnold-7=true
    - highram      # present, with an empty value

  # Custom OpenJD capabilities.
  attributes:
    attr.custom.department: [lighting, fx]
  amounts:
    amount.custom.dongle: 1

capabilities:
  # A detector gives its tag when any one of its checks matches. Nothing is executed.
  detect:
    - tag: denoiser
      checks:
        - exe: denoiser
        - path_glob: /studio/apps/denoiser-*/bin/denoiser
          os: linux
        # Single quotes keep backslashes as they are.
        - path_glob: 'C:\Program Files\Denoiser *\denoiser.exe'
          os: windows
        - registry: 'HKLM\SOFTWARE\Studio\Denoiser'
        - env: DENOISER_HOME
        - env: {name: STUDIO_PACKAGES, matches: 'denoiser-[0-9]'}
      # Also gives a tag such as denoiser-2.10 for each version found.
      version:
        from: '(?i)denoiser[- ](?P<v>[0-9]+\.[0-9]+)'

  # Built-in detectors to turn off.
  disable: [nuke]

  # How often to look again. With 0s the worker looks only at start and on SIGHUP.
  refresh_interval: 60s

# Each value that is set here replaces the detected one.
hardware:
  # Leave some of the machine to the artist who sits at it.
  cpu_count: 12
  ram_mb: 48000
  # scratch_mb: 500000
  # arch: x86_64
  # os_id: rocky
  # gpu_count: 1
  # gpu_vendor: NVIDIA
  # gpu_model: RTX 4090
  # gpu_vram_mb: 24000
