tag: blender
checks:
  - exe: blender
  - path_glob: '/opt/[Bb]lender*/blender'
    os: linux
    type: file
  - path_glob: '/opt/[Bb]lender*/*/blender'
    os: linux
    type: file
  - path_glob: '/usr/local/[Bb]lender*/blender'
    os: linux
    type: file
  - path_glob: '~/[Bb]lender*/blender'
    os: linux
    type: file
  - path_glob: '~/opt/[Bb]lender*/blender'
    os: linux
    type: file
  - path_glob: /snap/blender/current/blender
    os: linux
    program: /snap/bin/blender
  - path_glob: /snap/bin/blender
    os: linux
    version_folders:
      - '/snap/blender/current/[0-9]*.[0-9]*'
  - path_glob: /var/lib/flatpak/exports/bin/org.blender.Blender
    os: linux
    version_folders:
      - '/var/lib/flatpak/app/org.blender.Blender/current/active/files/blender/[0-9]*.[0-9]*'
  - path_glob: ~/.local/share/flatpak/exports/bin/org.blender.Blender
    os: linux
    version_folders:
      - '~/.local/share/flatpak/app/org.blender.Blender/current/active/files/blender/[0-9]*.[0-9]*'
  - path_glob: Blender/blender
    os: linux
    under: steam
  - path_glob: /Applications/Blender.app
    os: darwin
    program: Contents/MacOS/Blender
  - path_glob: /Applications/Blender*.app/Contents/MacOS/Blender
    os: darwin
  - path_glob: Blender/Blender.app/Contents/MacOS/Blender
    os: darwin
    under: steam
  - path_glob: 'C:\Program Files\Blender Foundation\Blender*\blender.exe'
    os: windows
  - path_glob: 'Blender\blender.exe'
    os: windows
    under: steam
  - registry:
      key: 'HKLM\SOFTWARE\Microsoft\Windows\CurrentVersion\Uninstall\*'
      where:
        DisplayName: '(?i)^blender( [0-9.]+( LTS)?)?$'
      folder: InstallLocation
      file: blender.exe
    os: windows
  - registry:
      key: 'HKLM\SOFTWARE\BlenderFoundation'
      where:
        Install_Dir: '\S'
      folder: Install_Dir
      file: blender.exe
    os: windows
  - registry:
      key: 'HKLM\SOFTWARE\BlenderFoundation\Blender'
      folder: '*'
      file: blender.exe
    os: windows
version:
  from: '(?:^|[Bb]lender[ _/-]?)(?P<v>[0-9]+\.[0-9]+)'
  package: blender
  bundle: true
  folders:
    - '[0-9]*.[0-9]*'
    - '../Resources/[0-9]*.[0-9]*'
    - 'Contents/Resources/[0-9]*.[0-9]*'
    - '../share/blender/[0-9]*.[0-9]*'
plugins:
  search:
    - format: blender-extension
      os: linux
      folders:
        - - '$BLENDER_USER_EXTENSIONS/[^.]*'
          - '$BLENDER_USER_RESOURCES/extensions/[^.]*'
          - '$XDG_CONFIG_HOME/blender/{version}/extensions/[^.]*'
          - '~/.config/blender/{version}/extensions/[^.]*'
    - format: blender-addon
      os: linux
      folders:
        - - '$BLENDER_USER_SCRIPTS/addons'
          - '$BLENDER_USER_RESOURCES/scripts/addons'
          - '$XDG_CONFIG_HOME/blender/{version}/scripts/addons'
          - '~/.config/blender/{version}/scripts/addons'
    - format: blender-extension
      os: darwin
      folders:
        - - '$BLENDER_USER_EXTENSIONS/[^.]*'
          - '$BLENDER_USER_RESOURCES/extensions/[^.]*'
          - '~/Library/Application Support/Blender/{version}/extensions/[^.]*'
    - format: blender-addon
      os: darwin
      folders:
        - - '$BLENDER_USER_SCRIPTS/addons'
          - '$BLENDER_USER_RESOURCES/scripts/addons'
          - '~/Library/Application Support/Blender/{version}/scripts/addons'
    - format: blender-extension
      os: windows
      folders:
        - - '$BLENDER_USER_EXTENSIONS/[^.]*'
          - '$BLENDER_USER_RESOURCES/extensions/[^.]*'
          - '$APPDATA/Blender Foundation/Blender/{version}/extensions/[^.]*'
          - '~/AppData/Roaming/Blender Foundation/Blender/{version}/extensions/[^.]*'
    - format: blender-addon
      os: windows
      folders:
        - - '$BLENDER_USER_SCRIPTS/addons'
          - '$BLENDER_USER_RESOURCES/scripts/addons'
          - '$APPDATA/Blender Foundation/Blender/{version}/scripts/addons'
          - '~/AppData/Roaming/Blender Foundation/Blender/{version}/scripts/addons'
    - format: blender-extension
      install: /flatpak/
      folders: ['~/.var/app/org.blender.Blender/config/blender/{version}/extensions/[^.]*']
    - format: blender-addon
      install: /flatpak/
      folders: ['~/.var/app/org.blender.Blender/config/blender/{version}/scripts/addons']
    - format: blender-extension
      folders:
        - 'portable/extensions/[^.]*'
        - '$BLENDER_SYSTEM_EXTENSIONS/[^.]*'
        - '{version}/extensions/[^.]*'
        - '../Resources/{version}/extensions/[^.]*'
        - '../share/blender/{version}/extensions/[^.]*'
    # From 4.2 on, what comes with Blender is in addons_core. Before, it is among these.
    - format: blender-addon
      folders:
        - portable/scripts/addons
        - $BLENDER_SYSTEM_SCRIPTS/addons
        - '{version}/scripts/addons'
        - '../Resources/{version}/scripts/addons'
        - '../share/blender/{version}/scripts/addons'
        - ../share/blender/scripts/addons
      skip: [
        add_camera_rigs, add_curve_extra_objects, add_curve_ivygen, add_curve_sapling,
        add_mesh_boltfactory, add_mesh_discombobulator, add_mesh_extra_objects,
        add_mesh_geodesic_domes, amaranth, animation_add_corrective_shape_key, animation_animall,
        ant_landscape, archimesh, blender_id, bone_selection_sets, btrace, camera_turnaround,
        copy_global_transform, curve_assign_shapekey, curve_simplify, curve_tools, cycles,
        depsgraph_debug, development_edit_operator, development_icon_get, development_iskeyfree,
        greasepencil_tools, hydra_storm, io_anim_bvh, io_anim_camera, io_anim_nuke_chan,
        io_coat3d, io_curve_svg, io_export_dxf, io_export_paper_model, io_export_pc2,
        io_import_brushset, io_import_dxf, io_import_images_as_planes, io_import_max,
        io_import_palette, io_mesh_atomic, io_mesh_ply, io_mesh_stl, io_mesh_uv_layout,
        io_scene_3ds, io_scene_fbx, io_scene_gltf2, io_scene_obj, io_scene_x3d, io_shape_mdd,
        lighting_dynamic_sky, lighting_tri_lights, magic_uv, materials_library_vx,
        materials_utils, measureit, mesh_auto_mirror, mesh_bsurfaces, mesh_f2, mesh_inset,
        mesh_looptools, mesh_snap_utilities_line, mesh_tiny_cad, mesh_tissue, mesh_tools,
        node_arrange, node_presets, node_wrangler, object_boolean_tools, object_carver,
        object_collection_manager, object_color_rules, object_edit_linked, object_fracture_cell,
        object_print3d_utils, object_scatter, object_skinify, oscurart_tools, paint_palette,
        pose_library, power_sequencer, precision_drawing_tools, real_snow, render_auto_tile_size,
        render_copy_settings, render_freestyle_svg, render_povray, render_ui_animation_render,
        rigify, space_clip_editor_refine_solution, space_view3d_3d_navigation,
        space_view3d_align_tools, space_view3d_brush_menus, space_view3d_copy_attributes,
        space_view3d_math_vis, space_view3d_modifier_tools, space_view3d_pie_menus,
        space_view3d_spacebar_menu, space_view3d_stored_views, storypencil, sun_position,
        system_blend_info, system_demo_mode, system_property_chart, ui_translate, vdm_brush_baker,
        viewport_vr_preview
        ]
  # The add-ons that supply render engines.
  known:
    - {name: appleseed, matches: '(?i)^blenderseed'}
    - {name: arnold, matches: '(?i)^btoa'}
    - {name: luxcore, matches: '(?i)^blendluxcore'}
    - {name: malt, matches: '(?i)^blendermalt'}
    - {name: mitsuba, matches: '(?i)^mitsuba[-_]blender'}
    - {name: octane, matches: '(?i)^octane(?:[-_]blender.*)?$'}
    - {name: prorender, matches: '(?i)^rprblender'}
    - {name: redshift, matches: '(?i)^redshift(?:4blender)?$'}
    - {name: renderman, matches: '(?i)^rendermanforblender'}
    - {name: vray, matches: '(?i)^vray_blender'}
