tag: vray
checks:
  - exe: vray
  - path_glob: /usr/Chaos/V-Ray/Standalone_for_*/bin/vray
    os: linux
  - path_glob: /Applications/ChaosGroup/V-Ray/Maya*/vray/bin/vray
    os: darwin
  - path_glob: 'C:\Program Files\Chaos\V-Ray\Standalone for x64\bin\vray.exe'
    os: windows
