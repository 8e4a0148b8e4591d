"""Follows a node tree back from its outputs, so that only the nodes that contribute count."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    # The fixed value of a tree's input, by identifier, or None if it is not known to be fixed.
    Constants = Callable[[str], Any]
    # Told of each node that contributes, or of its input that names data or a file.
    Visitor = Callable[[Any, Any], None]

DATA_SOCKETS = {"IMAGE", "OBJECT", "COLLECTION", "MATERIAL", "TEXTURE", "FONT"}
MIXES = {"MIX_SHADER", "MIX_RGB", "MIX"}
CHOOSERS = MIXES | {"SWITCH", "INDEX_SWITCH", "MENU_SWITCH"}


def animation_curves(block: Any) -> "Iterator[Any]":
    """The curves of the block's action, which since Blender 4.4 are those of one slot."""
    animation = getattr(block, "animation_data", None)
    if animation is None or animation.action is None:
        return
    action = animation.action
    if not getattr(action, "layers", None):
        yield from getattr(action, "fcurves", ())
    elif animation.action_slot:
        for layer in action.layers:
            for strip in layer.strips:
                bag = strip.channelbag(animation.action_slot)
                yield from bag.fcurves if bag else ()


def is_animated(block: Any, path: str) -> bool:
    animation = getattr(block, "animation_data", None)
    if animation is None:
        return False
    curves = [*animation_curves(block), *animation.drivers]
    return bool(animation.nla_tracks) or any(curve.data_path == path for curve in curves)


def nested_nodes(tree: Any, seen: "set[Any] | None" = None) -> "Iterator[Any]":
    """Every node that is not muted, in groups too."""
    seen = set() if seen is None else seen
    if tree is None or tree in seen:
        return
    seen.add(tree)
    for node in tree.nodes:
        if not node.mute:
            yield node
            yield from nested_nodes(getattr(node, "node_tree", None), seen)


def group_output(tree: Any) -> Any:
    outputs = [node for node in tree.nodes if node.type == "GROUP_OUTPUT"]
    return next((node for node in outputs if node.is_active_output), next(iter(outputs), None))


class Tracer:
    """Remembers what it has followed, so a group that a thousand materials share is read once."""

    def __init__(self) -> None:
        self.live_nodes: set[int] = set()
        self.purpose = 0  # a group is read anew for a visitor that wants other things from it
        self._groups: dict[tuple[Any, str, int], list[tuple[dict[str, Any], set[str]]]] = {}

    def forget_groups(self) -> None:
        self._groups.clear()

    def trace(
        self, tree: Any, ends: "list[Any]", visit: "Visitor", constants: "Constants | None" = None
    ) -> "set[str]":
        """Visit what feeds the nodes `ends`, and return the tree's inputs that are needed."""
        walk = _Walk(self, tree, visit, constants)
        for node in ends:
            if node is not None:
                walk.enter(node)
        return walk.finish()

    def trace_group(
        self, tree: Any, output: str, visit: "Visitor", constants: "Constants"
    ) -> "set[str]":
        known = self._groups.setdefault((tree, output, self.purpose), [])
        for asked, needed in known:
            if all(constants(name) == value for name, value in asked.items()):
                return needed
        asked, needed = {}, set()
        known.append((asked, needed))  # already now, in case a damaged group contains itself
        walk = _Walk(self, tree, visit, lambda name: asked.setdefault(name, constants(name)))
        end = group_output(tree)
        for socket in end.inputs if end else ():
            if socket.identifier == output:
                walk.need(end, socket)
        needed.update(walk.finish())
        return needed


class _Walk:
    """One pass through one tree."""

    def __init__(
        self, tracer: Tracer, tree: Any, visit: "Visitor", constants: "Constants | None"
    ) -> None:
        self.tracer = tracer
        self.tree = tree
        self.visit = visit
        self.constants = constants
        self.is_shader = tree.type == "SHADER"
        self.needed_inputs: set[str] = set()
        self.pending: list[Any] = []
        self.entered: set[Any] = set()
        self.followed: set[Any] = set()
        # A socket's own `links` searches the whole tree each time.
        self.links: dict[Any, dict[Any, list[Any]]] = {}
        for link in tree.links:
            if not link.is_muted:
                self.links.setdefault(link.to_node, {}).setdefault(link.to_socket, []).append(link)

    def finish(self) -> "set[str]":
        while self.pending:
            link = self.pending.pop()
            socket = link.from_socket
            if socket not in self.followed and socket.enabled:
                self.followed.add(socket)
                self._follow(link.from_node, socket)
        return self.needed_inputs

    def enter(self, node: Any) -> None:
        if node in self.entered:
            return
        self.entered.add(node)
        self.tracer.live_nodes.add(node.as_pointer())
        self.visit(node, None)
        if node.type in CHOOSERS:
            sockets = self._chosen_inputs(node)
        else:
            # No input of a shader node names data, so only those with links matter.
            sockets = list(self.links.get(node, ())) if self.is_shader else node.inputs
        for socket in sockets:
            self.need(node, socket)

    def need(self, node: Any, socket: Any) -> None:
        if not socket.enabled:
            return
        links = self.links.get(node, {}).get(socket)
        if links:
            self.pending += links
        if self.is_shader:
            return
        if socket.type in DATA_SOCKETS and not links and socket.default_value is not None:
            self.visit(node, socket.default_value)
        elif socket.type == "STRING" and node.bl_idname.startswith("GeometryNodeImport"):
            path = self._constant(node, socket)
            if path and socket.identifier == "Path":
                self.visit(node, path)

    def _follow(self, node: Any, output: Any) -> None:
        if node.mute:
            for link in node.internal_links:
                if link.to_socket == output:
                    self.need(node, link.from_socket)
        elif node.type == "GROUP_INPUT":
            self.needed_inputs.add(output.identifier)
        elif getattr(node, "node_tree", None):
            self.tracer.live_nodes.add(node.as_pointer())
            self.visit(node, None)
            inputs = {socket.identifier: socket for socket in node.inputs}
            needed = self.tracer.trace_group(
                node.node_tree,
                output.identifier,
                self.visit,
                lambda name: self._constant(node, inputs[name]) if name in inputs else None,
            )
            for name in sorted(needed & inputs.keys()):
                self.need(node, inputs[name])
        elif node.type == "OBJECT_INFO" and output.type != "GEOMETRY" and node.inputs[0].is_linked:
            self.tracer.live_nodes.add(node.as_pointer())  # an object's place needs no file
        else:
            self.enter(node)
            if node.type.endswith("_OUTPUT"):
                # What enters a zone reaches its output even where no link inside shows it.
                for other in self.tree.nodes:
                    if getattr(other, "paired_output", None) == node:
                        self.enter(other)

    def _chosen_inputs(self, node: Any) -> "list[Any]":
        """The inputs of a mix or a switch, less those that a fixed choice leaves out."""
        inputs = [socket for socket in node.inputs if socket.enabled]
        if hasattr(node, "check"):  # the compositor's switch, until Blender 4.5
            is_fixed = len(inputs) == 2 and not is_animated(self.tree, node.path_from_id("check"))
            if is_fixed:
                return [inputs[node.check]]
        if len(inputs) < 3:
            return inputs
        choice = self._constant(node, inputs[0])
        if node.type == "MENU_SWITCH":
            # A socket holds the item's name, and a modifier its number.
            chosen = [
                it for it in inputs[1:] if choice == it.name or f"Item_{choice}" == it.identifier
            ]
            return [inputs[0], *chosen] if chosen else inputs
        if not isinstance(choice, (int, float)) or not 0 <= choice < len(inputs) - 1:
            return inputs
        is_plain = getattr(node, "blend_type", "MIX") == "MIX"
        if choice and (not is_plain or getattr(node, "use_alpha", False)):
            return inputs
        return [inputs[0], inputs[1 + int(choice)]]

    def _constant(self, node: Any, socket: Any) -> Any:
        links = self.links.get(node, {}).get(socket)
        while links and links[0].from_node.type == "REROUTE":
            links = next(iter(self.links.get(links[0].from_node, {}).values()), None)
            if not links or not links[0].is_valid:
                return None
        if links:
            source, socket = links[0].from_node, links[0].from_socket
            if source.type == "GROUP_INPUT" and self.constants:
                return self.constants(socket.identifier)
            if source.type != "VALUE" or source.mute:
                return None
        value = as_choice(getattr(socket, "default_value", None))
        if value is None or not self.tree.animation_data:
            return value
        return None if is_animated(self.tree, socket.path_from_id("default_value")) else value


def modifier_input(modifier: Any, name: str) -> Any:
    try:
        return modifier.get(name)
    except TypeError:  # newer versions keep a modifier's inputs as typed properties
        return getattr(getattr(modifier.properties.inputs, name, None), "value", None)


def as_choice(value: Any) -> Any:
    """The value, if it could choose one input of a mix or a switch, or name a file."""
    if isinstance(value, float):
        return value if value in (0, 1) else None
    return value if isinstance(value, (int, str)) else None
