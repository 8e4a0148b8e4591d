specificationVersion: jobtemplate-2023-09
extensions: [TASK_CHUNKING, EXPR]
name: Maya layer render
description: Renders one render layer of a Maya scene.

parameterDefinitions:
  - name: SceneFile
    type: PATH
    objectType: FILE
    dataFlow: IN
    description: The Maya scene.
    minLength: 1
    userInterface:
      control: CHOOSE_INPUT_FILE
      label: Maya scene
      fileFilters:
        - {label: Maya scenes, patterns: ["*.ma", "*.mb"]}
        - {label: All files, patterns: ["*"]}
  - name: Frames
    type: STRING
    description: The frames to render, such as 1-100, 1-9:2 or 1,5,10-12.
    minLength: 1
    userInterface: {control: LINE_EDIT, label: Frames}
  - name: OutputDir
    type: PATH
    objectType: DIRECTORY
    dataFlow: OUT
    description: The folder for the images.
    minLength: 1
    userInterface: {control: CHOOSE_DIRECTORY, label: Output folder}
  - name: Renderer
    type: STRING
    description: The renderer, such as arnold, vray or sw. "file" means the one saved in the scene.
    default: file
    userInterface: {control: LINE_EDIT, label: Renderer}
  - name: RenderLayer
    type: STRING
    description: The render layer to render.
    minLength: 1
    userInterface: {control: LINE_EDIT, label: Render layer}
  - name: ChunkSize
    type: INT
    description: The most frames in one task. Raise it when loading takes longer than a frame.
    default: 1
    minValue: 1
    userInterface: {control: SPIN_BOX, label: Frames per task}
  - name: Version
    type: STRING
    description: The Maya version, such as 2025, or a range such as >=2024. Empty means any.
    default: ""
    userInterface: {control: LINE_EDIT, label: Maya version}

jobEnvironments:
  - name: LicenceMessages
    variables:
      # Render can exit 0 after Arnold, V-Ray, Redshift or RenderMan has given up.
      SQI_FAIL_ON: |
        aborting render because .*abort_on_license_fail
        Could not obtain a license
        Maxon licen(se|ce|sing) error
        \{SEVERE\} +License
      SQI_RETRY_ON: |
        aborting render because .*abort_on_license_fail
        Could not obtain a license
        Maxon licen(se|ce|sing) error
        \{SEVERE\} +License
        License was not obtained

steps:
  - name: Render
    hostRequirements:
      attributes:
        - name: attr.worker.tag.maya
          anyOf: ["true"]
        - name: attr.tag.maya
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
            - OutputDir={{Param.OutputDir}}
            - Renderer={{Param.Renderer}}
            - RenderLayer={{Param.RenderLayer}}
      embeddedFiles:
        - name: Launcher
          type: TEXT
          filename: launch.py
          data: !include launch.py
        - name: Application
          type: TEXT
          filename: launch_maya.py
          data: !include maya/launch_maya.py
