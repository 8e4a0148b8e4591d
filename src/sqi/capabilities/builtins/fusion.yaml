tag: fusion
checks:
  - exe: FusionRenderNode
  - path_glob: /opt/BlackmagicDesign/FusionRenderNode*/FusionRenderNode
    os: linux
  - path_glob: /Applications/Blackmagic Fusion * Render Node/Fusion Render Node.app/Contents/MacOS/Fusion Render Node
    os: darwin
  - path_glob: 'C:\Program Files\Blackmagic Design\Fusion Render Node *\FusionRenderNode.exe'
    os: windows
version:
  from: 'Fusion(?:RenderNode| Render Node | )(?P<v>[0-9]+(?:\.[0-9]+)?)'
