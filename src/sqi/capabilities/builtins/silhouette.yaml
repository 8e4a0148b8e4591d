tag: silhouette
checks:
  - exe: sfxcmd
  - path_glob: /opt/BorisFX/Silhouette*/sfxcmd
    os: linux
  - path_glob: /Applications/BorisFX/Silhouette*/Silhouette.app/Contents/MacOS/sfxcmd
    os: darwin
  - path_glob: 'C:\Program Files\BorisFX\Silhouette*\sfxcmd.exe'
    os: windows
  - path_glob: /opt/SilhouetteFX/Silhouette*/sfxcmd
    os: linux
  - path_glob: /Applications/SilhouetteFX/Silhouette*/Silhouette.app/Contents/MacOS/sfxcmd
    os: darwin
  - path_glob: 'C:\Program Files\SilhouetteFX\Silhouette*\sfxcmd.exe'
    os: windows
version:
  from: 'Silhouette ?(?P<v>[0-9]{4}(?:\.[0-9]+)?)'
