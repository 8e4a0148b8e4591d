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
  from: '[Mm]aya(?:IO)?\\?(?P<v>[0-9]+)'
plugins:
  search:
    - format: maya-module
      folders: [$MAYA_MODULE_PATH]
    - format: maya-module
      folders: [../modules, Contents/modules]
      skip: [atf, camd, fbx, mash, sweep, xgen]
    - format: maya-module
      os: linux
      folders:
        - ['$MAYA_APP_DIR/{version}/modules', '~/maya/{version}/modules']
        - [$MAYA_APP_DIR/modules, ~/maya/modules]
        - '/usr/autodesk/modules/maya/{version}'
        - /usr/autodesk/modules/maya
    - format: maya-module
      os: darwin
      folders:
        - ['$MAYA_APP_DIR/{version}/modules', '~/Library/Preferences/Autodesk/maya/{version}/modules']
        - [$MAYA_APP_DIR/modules, ~/Library/Preferences/Autodesk/maya/modules]
        - '/Users/Shared/Autodesk/modules/maya/{version}'
        - /Users/Shared/Autodesk/modules/maya
    - format: maya-module
      os: windows
      folders:
        - ['$MAYA_APP_DIR/{version}/modules', '~/Documents/maya/{version}/modules']
        - [$MAYA_APP_DIR/modules, ~/Documents/maya/modules]
        - 'C:\Program Files\Common Files\Autodesk Shared\Modules\maya\{version}'
        - 'C:\Program Files\Common Files\Autodesk Shared\Modules\maya'
  known:
    # Its module file gives the version as `any`.
    - name: mtoa
      version_file: include/mtoa/utils/Version.h
      version_from: '(?s)MTOA_ARCH_VERSION_NUM\s+([0-9]+).*?MTOA_MAJOR_VERSION_NUM\s+([0-9]+).*?MTOA_MINOR_VERSION_NUM\s+([0-9]+)(?:\s+#define\s+MTOA_FIX_VERSION\s+"([0-9]+))?|(?i:mtoa)[-_ /\\]?([0-9]\.[0-9.]*[0-9])'
      built_for: '(?i)(?:arnold[/\\]maya|mtoa(?:deploy)?[/\\])(20[0-9]{2})\b'
    - name: vray
      matches: '(?i)^vray(?:formaya|$)'
      ignore_version: '0.9'
      version_file: ../vray/include/vraybase_ver.h
      version_from: '(?s)VRAY_DLL_VERSION_MAJOR\s+([0-9]+).*?VRAY_DLL_VERSION_MINOR\s+([0-9]+)|(?i:v-?ray)[-_ /\\]?([0-9]\.[0-9.]*[0-9])'
      built_for: '(?i)^vrayformaya(20[0-9]{2})'
    - name: redshift
      matches: '(?i)^redshift(?:4maya)?$'
      version_from: '(?i)redshift[-_ /\\]v?([0-9][0-9.]*)'
    - name: renderman
      matches: '(?i)^renderman(?:_?for_?maya|$)'
      version_from: '(?i)RenderManForMaya-([0-9.]+)'
