"""Finds the nodes that contribute to a node tree's result."""

from typing import Any


def live_nodes(tree: Any) -> "list[Any]":
    return [link.from_node for link in tree.links if not link.from_node.mute]
