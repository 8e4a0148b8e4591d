tag: houdini
checks:
  - exe: hython
  - path_glob: /opt/hfs*/bin/houdini
    os: linux
    program: hython
  - path_glob: /Applications/Houdini/Houdini*/Frameworks/Houdini.framework
    os: darwin
    program: Versions/Current/Resources/bin/hython
  - path_glob: 'C:\Program Files\Side Effects Software\Houdini *\bin\houdini.exe'
    os: windows
    program: hython
  - registry:
      key: 'HKLM\SOFTWARE\Side Effects Software\Houdini [0-9]*'
      folder: InstallPath
      file: 'bin\houdini.exe'
    os: windows
    program: hython
  - registry:
      key: 'HKLM\SOFTWARE\Side Effects Software\Houdini'
      folder: '[0-9]*'
      file: 'bin\houdini.exe'
    os: windows
    program: hython
version:
  from: '(?:hfs|Houdini[ \\]?)(?P<v>[0-9]+\.[0-9]+)'
plugins:
  search:
    - format: houdini-package
      os: linux
      folders:
        - [$HOUDINI_USER_PREF_DIR/packages, '~/houdini{version}/packages']
      version_marker: __HVER__
    - format: houdini-package
      os: darwin
      folders:
        - [$HOUDINI_USER_PREF_DIR/packages, '~/Library/Preferences/houdini/{version}/packages']
      version_marker: __HVER__
    - format: houdini-package
      os: windows
      folders:
        - - $HOUDINI_USER_PREF_DIR/packages
          - '$HOME/houdini{version}/packages'
          - '~/Documents/houdini{version}/packages'
      version_marker: __HVER__
    - format: houdini-package
      folders: ['$HSITE/houdini{version}/packages', $HOUDINI_PACKAGE_DIR]
    - format: houdini-package
      folders: [../packages, Versions/Current/Resources/packages]
      skip: [apex, kinefx, package_dirs, sculpt]
  known:
    - name: htoa
      matches: '(?i)^(?:htoa|arnold$)'
      version_from: '(?i)htoa-([0-9]+(?:\.[0-9]+)+)'
      built_for: '_houdini-([0-9]+\.[0-9]+)'
    - name: redshift
      matches: '(?i)^redshift(?:4houdini|_?for_?houdini)?$'
      version_from: '(?i)redshift[-_ /\\]v?([0-9][0-9.]*)'
    - name: renderman
      matches: '(?i)^(?:renderman(?:_?for_?houdini)?|rfh)$'
      version_from: '(?i)RenderManForHoudini-([0-9.]+)'
    - name: vray
      matches: '(?i)^vray(?:_?for_?houdini)?$'
