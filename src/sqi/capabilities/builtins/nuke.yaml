tag: nuke
checks:
  - exe: nuke
  - path_glob: /usr/local/Nuke*/Nuke*
    os: linux
    type: file
    program: 'Nuke[0-9]*'
  - path_glob: '/opt/Nuke*/Nuke[0-9]*'
    os: linux
    type: file
    program: 'Nuke[0-9]*'
  - path_glob: '~/Nuke*/Nuke[0-9]*'
    os: linux
    type: file
    program: 'Nuke[0-9]*'
  - path_glob: /Applications/Nuke*/Nuke*.app
    os: darwin
    # The last digit rules out other editions, such as `Nuke15.1v3 Non-commercial.app`.
    program: '../Nuke[0-9]*[0-9].app/Contents/MacOS/Nuke[0-9]*'
  - path_glob: 'C:\Program Files\Nuke*\Nuke[0-9]*.exe'
    os: windows
  - registry:
      key: 'HKLM\SOFTWARE\Foundry\Nuke [0-9]*'
      folder: '*'
      file: 'Nuke[0-9]*.exe'
    os: windows
  - registry:
      key: 'HKLM\SOFTWARE\The Foundry\Nuke'
      folder: '*'
      file: 'Nuke[0-9]*.exe'
    os: windows
version:
  from: 'Nuke ?(?P<v>[0-9]+\.[0-9]+)'
