specificationVersion: jobtemplate-2023-09
extensions: [TASK_CHUNKING, EXPR]
name: Blender render
description: Renders frames of a Blender scene.

parameterDefinitions:
  - name: SceneFile
    type: PATH
    objectType: FILE
    dataFlow: IN
    description: The Blender file, on storage that the workers share.
    minLength: 1
    userInterface:
      control: CHOOSE_INPUT_FILE
      label: Blender file
      fileFilters:
        - {label: Blender files, patterns: ["*.blend"]}
        - {label: All files, patterns: ["*"]}
  - name: Frames
    type: STRING
    description: The frames to render, such as 1-100, 1-9:2 or 1,5,10-12.
    minLength: 1
    userInterface: {control: LINE_EDIT, label: Frames}
  - name: OutputPath
    type: PATH
    objectType: FILE
    dataFlow: OUT
    description: "Blender's output pattern, such as /renders/shot_####. The frame replaces ####."
    minLength: 1
    userInterface: {control: CHOOSE_OUTPUT_FILE, label: Output pattern}
  - name: Scene
    type: STRING
    description: The scene to render. Empty means the one that was active when the file was saved.
    default: ""
    userInterface: {control: LINE_EDIT, label: Scene}
  - name: ViewLayer
    type: STRING
    description: The only view layer to render. Empty means every layer that is enabled.
    default: ""
    userInterface: {control: LINE_EDIT, label: View layer}
  - name: ChunkSize
    type: INT
    description: The most frames in one task. Raise it when loading takes longer than a frame.
    default: 1
    minValue: 1
    userInterface: {control: SPIN_BOX, label: Frames per task}
  - name: Version
    type: STRING
    description: The Blender version, such as 4.2, or a range such as >=4.2,<5. Empty means any.
    default: ""
    userInterface: {control: LINE_EDIT, label: Blender version}

steps:
  - name: Render
    hostRequirements:
      attributes:
        - name: attr.worker.tag.blender
          anyOf: ["true"]
        - name: attr.tag.blender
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
            - OutputPath={{Param.OutputPath}}
            - Scene={{Param.Scene}}
            - ViewLayer={{Param.ViewLayer}}
            - Script={{Task.File.Script}}
      embeddedFiles:
        - name: Launcher
          type: TEXT
          filename: launch.py
          data: !include launch.py
        - name: Application
          type: TEXT
          filename: launch_blender.py
          data: !include blender/launch_blender.py
        - name: Script
          type: TEXT
          filename: inside_blender.py
          data: !include blender/inside_blender.py
