tag: mistikavr
checks:
  - path_glob: /home/mistika/SGO Apps/Mistika VR*/bin/vr
    os: linux
  - path_glob: /Applications/SGO Apps/Mistika VR.app*/Contents/MacOS/vr
    os: darwin
  - path_glob: 'C:\Program Files\SGO Apps\Mistika VR*\bin\vr.exe'
    os: windows
version:
  from: 'Mistika VR(?:\.app)? ?(?P<v>[0-9]+\.[0-9]+)'
