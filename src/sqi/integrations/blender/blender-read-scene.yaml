specificationVersion: jobtemplate-2023-09
extensions: [EXPR]
name: Blender scene report
description: Reads a Blender scene and prints what it needs. It runs none of the file's scripts.

parameterDefinitions:
  - name: SceneFile
    type: PATH
    objectType: FILE
    dataFlow: IN
    description: The Blender file.
    minLength: 1
    userInterface:
      control: CHOOSE_INPUT_FILE
      label: Blender file
      fileFilters:
        - {label: Blender files, patterns: ["*.blend"]}
        - {label: All files, patterns: ["*"]}
  - name: Scene
    type: STRING
    description: The scene to read. Empty means the one that was active when the file was saved.
    default: ""
    userInterface: {control: LINE_EDIT, label: Scene}
  - name: ViewLayer
    type: STRING
    description: The only view layer to check. Empty means every layer that is enabled.
    default: ""
    userInterface: {control: LINE_EDIT, label: View layer}
  - name: Camera
    type: STRING
    description: The camera to render through. Empty means the scene's.
    default: ""
    userInterface: {control: LINE_EDIT, label: Camera}
  - name: Resolution
    type: STRING
    description: A size such as 1920x1080, or a scale such as 50%. Empty means the scene's.
    default: ""
    userInterface: {control: LINE_EDIT, label: Resolution}
  - name: Format
    type: STRING
    description: An image format, such as PNG, JPEG, EXR or TIFF. Empty means the scene's.
    default: ""
    userInterface: {control: LINE_EDIT, label: Format}
  - name: OutputPath
    type: PATH
    objectType: FILE
    dataFlow: NONE
    description: The render's output pattern, to check that it can be written. Empty means the scene's.
    default: ""
    userInterface: {control: CHOOSE_OUTPUT_FILE, label: Output pattern}
  - name: AllowScripts
    type: STRING
    description: Whether the render will run the file's scripts. Reading never does.
    default: "false"
    allowedValues: ["false", "true"]
    userInterface: {control: CHECK_BOX, label: The render runs scripts}
  - name: Frames
    type: STRING
    description: The frames whose files to look for, such as 1-100. Empty means the scene's.
    default: ""
    userInterface: {control: LINE_EDIT, label: Frames}
  - name: Version
    type: STRING
    description: The Blender version, such as 4.2, or a range such as >=4.2,<5. Empty means any.
    default: ""
    userInterface: {control: LINE_EDIT, label: Blender version}

steps:
  - name: Read
    hostRequirements:
      amounts:
        - {name: amount.worker.vcpu, min: 1}
      attributes:
        - name: attr.worker.tag.blender
          anyOf: ["true"]
        - name: attr.tag.blender
          anyOf:
            - >-
              {{ 'true' if Param.Version.strip() == ''
              else Param.Version if re_search(Param.Version, '^ *([<>=]|!=)') != null
              else '==' + Param.Version.strip() }}
    script:
      actions:
        onRun:
          command: python
          args:
            - -I
            - "{{Task.File.Launcher}}"
            - "{{Task.File.Application}}"
            - Frames=1
            - Version={{Param.Version}}
            - SceneFile={{Param.SceneFile}}
            - Scene={{Param.Scene}}
            - ViewLayer={{Param.ViewLayer}}
            - Camera={{Param.Camera}}
            - Resolution={{Param.Resolution}}
            - Format={{Param.Format}}
            - OutputPath={{Param.OutputPath}}
            - AllowScripts={{Param.AllowScripts}}
            - SceneFrames={{Param.Frames}}
            - PathMapping={{Session.PathMappingRulesFile}}
            - Script={{Task.File.Script}}
      embeddedFiles:
        - name: Launcher
          type: TEXT
          filename: launch.py
          data: !include launch.py
        - name: Application
          type: TEXT
          filename: launch_reader.py
          data: !include blender/launch_reader.py
        - name: Script
          type: TEXT
          filename: read_scene.py
          data: !include blender/inside/read_scene.py
        - name: Overrides
          type: TEXT
          filename: overrides.py
          data: !include blender/inside/overrides.py
        - name: SceneEngine
          type: TEXT
          filename: scene_engine.py
          data: !include blender/inside/scene_engine.py
        - name: SceneFiles
          type: TEXT
          filename: scene_files.py
          data: !include blender/inside/scene_files.py
        - name: SceneNodes
          type: TEXT
          filename: scene_nodes.py
          data: !include blender/inside/scene_nodes.py
        - name: SceneOutputs
          type: TEXT
          filename: scene_outputs.py
          data: !include blender/inside/scene_outputs.py
        - name: ScenePaths
          type: TEXT
          filename: scene_paths.py
          data: !include blender/inside/scene_paths.py
        - name: SceneReport
          type: TEXT
          filename: scene_report.py
          data: !include blender/inside/scene_report.py
        - name: SceneScripts
          type: TEXT
          filename: scene_scripts.py
          data: !include blender/inside/scene_scripts.py
        - name: SceneSimulations
          type: TEXT
          filename: scene_simulations.py
          data: !include blender/inside/scene_simulations.py
        - name: SceneUsage
          type: TEXT
          filename: scene_usage.py
          data: !include blender/inside/scene_usage.py
        - name: Compositor
          type: TEXT
          filename: compositor.py
          data: !include blender/inside/compositor.py
