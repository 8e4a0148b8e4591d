tag: blender
checks:
  - exe: blender
  - path_glob: /Applications/Blender.app
    os: darwin
  - path_glob: /Applications/Blender*.app/Contents/MacOS/Blender
    os: darwin
  - path_glob: 'C:\Program Files\Blender Foundation\Blender *\blender.exe'
    os: windows
  - registry: 'HKLM\SOFTWARE\BlenderFoundation\Blender'
    os: windows
