tag: nuke
checks:
  - exe: nuke
  - path_glob: /usr/local/Nuke*/Nuke*
    os: linux
  - path_glob: /Applications/Nuke*/Nuke*.app
    os: darwin
  - path_glob: 'C:\Program Files\Nuke*\Nuke[0-9]*.exe'
    os: windows
  - registry: 'HKLM\SOFTWARE\The Foundry\Nuke'
    os: windows
version:
  from: 'Nuke(?P<v>[0-9]+\.[0-9]+)'
