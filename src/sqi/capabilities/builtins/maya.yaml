tag: maya
checks:
  - path_glob: /usr/autodesk/maya*/bin/maya
    os: linux
    program: Render
  - path_glob: /Applications/Autodesk/maya*/Maya.app
    os: darwin
    program: Contents/bin/Render
  - path_glob: 'C:\Program Files\Autodesk\Maya*\bin\maya.exe'
    os: windows
    program: Render
  - registry:
      key: 'HKLM\SOFTWARE\Autodesk\Maya\20*'
      folder: 'Setup\InstallPath\MAYA_INSTALL_LOCATION'
      file: 'bin\maya.exe'
    os: windows
    program: Render
  - registry:
      key: 'HKLM\SOFTWARE\Autodesk\Maya'
      folder: '*\Setup\InstallPath\MAYA_INSTALL_LOCATION'
      file: 'bin\maya.exe'
    os: windows
    program: Render
version:
  from: '[Mm]aya\\?(?P<v>[0-9]+)'
