tag: ffmpeg
checks:
  - exe: ffmpeg
version:
  from: '^(?P<v>[0-9]+\.[0-9]+)'
  package: ffmpeg
