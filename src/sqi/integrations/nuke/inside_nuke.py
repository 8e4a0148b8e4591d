"""Runs inside Nuke as an init.py, and makes each Write node's folder, which Nuke does not.

Nuke 12 and older have Python 2, so this file keeps to what both versions share.
"""

import os

import nuke  # type: ignore[import-not-found]


def sqi_make_folders():  # type: () -> None
    node = nuke.thisNode()
    pattern, views = nuke.filename(node) or "", node.knob("views")
    paths = [nuke.filename(node, nuke.REPLACE) or ""]
    for view in nuke.views():
        if views is None or view in views.value().replace("{", " ").replace("}", " ").split():
            paths.append(pattern.replace("%V", view).replace("%v", view[:1]))
    for number, path in enumerate(paths):
        folder = os.path.dirname(nuke.callbacks.filenameFilter(path))
        # Only the first path has the frame's number filled in.
        has_placeholder = "%V" in folder.upper() or (number and ("%" in folder or "#" in folder))
        if folder and not has_placeholder:
            try:
                os.makedirs(folder)
            except OSError as error:
                if not os.path.isdir(folder):  # another task may have made it
                    words = (
                        node.fullName(),
                        "cannot make the folder",
                        folder + ":",
                        error.strerror,
                    )
                    nuke.tprint("\nopenjd_fail: " + " ".join(map(str, words)) + ".")
                    raise


# All init.py files share one namespace, hence the prefixes.
for sqi_node_class in ("Write", "DeepWrite"):
    nuke.addBeforeFrameRender(sqi_make_folders, nodeClass=sqi_node_class)
