# A job for the example renderer. It runs only on workers that have found ring_render.py.
specificationVersion: jobtemplate-2023-09
name: Ring of balls

parameterDefinitions:
  - name: Frames
    type: STRING
    description: The frames to render. The animation loops after 24.
    default: 1-24
  - name: OutputDir
    type: PATH
    objectType: DIRECTORY
    dataFlow: OUT
    description: The folder for the images.

steps:
  - name: Render
    hostRequirements:
      attributes:
        - name: attr.worker.tag.ring
          anyOf: ["true"]
      amounts:
        # The renderer uses one thread, so a worker can run one task on each of its CPUs.
        - name: amount.worker.vcpu
          min: 1
    parameterSpace:
      taskParameterDefinitions:
        - name: Frame
          type: INT
          range: "{{Param.Frames}}"
    script:
      actions:
        onRun:
          command: ring_render.py
          args: ["--frame={{Task.Param.Frame}}", "--output-dir={{Param.OutputDir}}"]
