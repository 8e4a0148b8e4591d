specificationVersion: jobtemplate-2023-09
extensions: [TASK_CHUNKING, EXPR]
name: Houdini render
description: Renders one render node (ROP) of a Houdini scene.

parameterDefinitions:
  - name: SceneFile
    type: PATH
    objectType: FILE
    dataFlow: IN
    description: The Houdini scene, on storage that the workers share.
    minLength: 1
    userInterface:
      control: CHOOSE_INPUT_FILE
      label: Houdini scene
      fileFilters:
        - {label: Houdini scenes, patterns: ["*.hip", "*.hiplc", "*.hipnc"]}
        - {label: All files, patterns: ["*"]}
  - name: Frames
    type: STRING
    description: The frames to render, such as 1-100, 1-9:2 or 1,5,10-12.
    minLength: 1
    userInterface: {control: LINE_EDIT, label: Frames}
  - name: RopPath
    type: STRING
    description: The render node, such as /out/karma1. A bare name is looked for in /out.
    minLength: 1
    userInterface: {control: LINE_EDIT, label: Render node}
  - name: ChunkSize
    type: INT
    description: The most frames in one task. Raise it when loading takes longer than a frame.
    default: 1
    minValue: 1
    userInterface: {control: SPIN_BOX, label: Frames per task}
  - name: Version
    type: STRING
    description: The Houdini version, such as 20.5, or a range such as >=20,<21. Empty means any.
    default: ""
    userInterface: {control: LINE_EDIT, label: Houdini version}

jobEnvironments:
  - name: LicenceMessages
    variables:
      SQI_RETRY_ON: No licenses could be found to run this application

steps:
  - name: Render
    hostRequirements:
      attributes:
        - name: attr.worker.tag.houdini
          anyOf: ["true"]
        - name: attr.tag.houdini
          anyOf:
            - >-
              {{ 'true' if Param.Version.strip() == ''
              else Param.Version if re_search(Param.Version, '^ *([<>=]|!=)') != null
              else '==' + Param.Version.strip() }}
    parameterSpace:
      taskParameterDefinitions:
        - name: Frame
          type: CHUNK[INT]
          range: "{{Param.Frames}}"
          chunks:
            defaultTaskCount: "{{Param.ChunkSize}}"
            rangeConstraint: NONCONTIGUOUS
    script:
      actions:
        onRun:
          command: python
          args:
            - -I
            - "{{Task.File.Launcher}}"
            - "{{Task.File.Application}}"
            - Frames={{Task.Param.Frame}}
            - Version={{Param.Version}}
            - SceneFile={{Param.SceneFile}}
            - RopPath={{Param.RopPath}}
            - Script={{Task.File.Script}}
      embeddedFiles:
        - name: Launcher
          type: TEXT
          filename: launch.py
          data: !include launch.py
        - name: Application
          type: TEXT
          filename: launch_houdini.py
          data: !include houdini/launch_houdini.py
        - name: Script
          type: TEXT
          filename: inside_houdini.py
          data: !include houdini/inside_houdini.py
