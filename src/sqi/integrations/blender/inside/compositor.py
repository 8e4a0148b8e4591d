"""Reads a scene's compositor: which nodes write, and which view layers feed them."""

from collections.abc import Iterator
from typing import Any

import bpy  # type: ignore[import-not-found]

# Nodes that start a picture. A group's input counts, since its caller may pass one.
PICTURE_NODES = {"IMAGE", "MOVIECLIP", "MASK", "TEXTURE", "BOKEHIMAGE", "GROUP_INPUT"}
PICTURE_NODES |= {"MASK_BOX", "MASK_ELLIPSE"}


def active_tree(scene: Any) -> Any:
    """The node tree that a render of the scene runs, or None."""
    if not scene.render.use_compositing or is_sequenced(scene):
        return None
    if hasattr(scene, "compositing_node_group"):
        return scene.compositing_node_group
    return scene.node_tree if scene.use_nodes else None


def is_sequenced(scene: Any) -> bool:
    """Whether the picture comes from the sequencer's strips."""
    editor = scene.sequence_editor
    if editor is None or not scene.render.use_sequencer:
        return False
    strips = editor.strips if hasattr(editor, "strips") else editor.sequences
    # Where every strip is muted, older versions render black, and newer ones the scene itself.
    return any(it.type != "SOUND" and (bpy.app.version < (4, 0) or not it.mute) for it in strips)


def live_nodes(tree: Any) -> Iterator[Any]:
    """The nodes that are not muted, in groups too."""
    for node in tree.nodes if tree else ():
        if not node.mute:
            yield node
            if node.type == "GROUP":
                yield from live_nodes(node.node_tree)


def file_output_nodes(scene: Any) -> list[Any]:
    return [node for node in live_nodes(active_tree(scene)) if node.type == "OUTPUT_FILE"]


def result_socket(tree: Any) -> Any:
    """The input that becomes the frame's main picture, or None."""
    nodes = [node for node in tree.nodes if node.type in ("COMPOSITE", "GROUP_OUTPUT")]
    nodes.sort(key=lambda node: not getattr(node, "is_active_output", True))
    return nodes[0].inputs[0] if nodes and nodes[0].inputs else None


def upstream_nodes(socket: Any) -> list[Any]:
    """The nodes that feed an input, however indirectly."""
    found: dict[int, Any] = {}
    sockets = [socket]
    while sockets:
        for link in sockets.pop().links:
            node = link.from_node
            if link.is_muted or not link.from_socket.enabled or node.as_pointer() in found:
                continue
            found[node.as_pointer()] = node
            sockets += node.inputs
            if node.type == "GROUP" and not node.mute:
                inner = [each for each in live_nodes(node.node_tree) if each.type != "GROUP_INPUT"]
                found.update((each.as_pointer(), each) for each in inner)
    return [node for node in found.values() if not node.mute]


def layers_read(nodes: list[Any], scene: Any) -> set[str]:
    """The scene's view layers that these nodes read."""
    return {node.layer for node in nodes if node.type == "R_LAYERS" and node.scene in (scene, None)}


def gets_picture(socket: Any, scene: Any) -> bool:
    """Whether a picture reaches this input. Blender may write no file for a plain value."""
    for node in upstream_nodes(socket):
        if node.type == "R_LAYERS":
            layer = (node.scene or scene).view_layers.get(node.layer)
            if layer and layer.use:
                return True
        elif node.type in PICTURE_NODES:
            return True
    return False
