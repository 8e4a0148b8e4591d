"""Reading a Pod template, in the forms in which people save one."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqi.documents import Mapping, Node, Scalar, Sequence, read_document, values

Manifest = dict[str, Any]

# kubectl's own way to name a Pod's main container. On our Pods it names the worker's.
WORKER_ANNOTATION = "kubectl.kubernetes.io/default-container"

_WORKER_NAMES = ("worker", "sqi-worker")
_TEXTS = ("annotations", "args", "command", "env", "image", "labels", "nodeSelector")
# kubectl reads YAML 1.1, in which these are no text and 0644 is octal.
_OLD_BOOLEANS = {"yes": True, "on": True, "no": False, "off": False}
# Labels and annotations that describe the one Pod that was saved.
_STAMPED = re.compile(
    r"(batch\.kubernetes\.io|cni\.projectcalico\.org|k8s\.ovn\.org)/.*"
    r"|controller-uid|job-name|pod-template-hash|controller-revision-hash"
    r"|k8s\.v1\.cni\.cncf\.io/networks?-status"
    r"|kubectl\.kubernetes\.io/last-applied-configuration"
)
_FILLED_IN = ("nodeName", "priority", "preemptionPolicy", "overhead", "ephemeralContainers")
_TOKEN_VOLUME = "kube-api-access-"


@dataclass(frozen=True)
class PodTemplate:
    labels: dict[str, str]
    annotations: dict[str, str]
    spec: Manifest
    worker_index: int  # among the containers


def read_pod_template(own: Mapping, what: str, image: str, folder: Path) -> PodTemplate:
    """`image`, if given, replaces that of the worker's container."""
    node = own.entries.get("pod_template")
    if node is None:
        if not image:
            raise own.error(
                f"{what}: it has no image and no pod_template; add one, such as image: sqi-worker:1"
            )
        return PodTemplate({}, {}, {"containers": [{"name": "worker", "image": image}]}, 0)
    what = f"{what}, pod_template"
    if isinstance(node, Scalar):
        path = folder / values.as_path(node, what)
        if not path.exists():
            raise node.error(f"{what}: there is no file {path}; correct the path")
        node = read_document(path)
    metadata, spec_node = _find_pod(node, what)
    _check_spec(spec_node, what)
    labels, annotations = (_read_marks(metadata, what, key) for key in ("labels", "annotations"))
    spec = _plain(spec_node)
    if "uid" in metadata.entries:
        _forget_life(spec)
    containers = spec["containers"]
    places = values.as_list(spec_node.entries["containers"], what)
    names = [it.setdefault("name", "worker") for it in containers]
    wanted = (annotations.get(WORKER_ANNOTATION), *_WORKER_NAMES)
    index = next((names.index(it) for it in wanted if it in names), None)
    if index is None and len(names) > 1:
        raise places[0].error(
            f"{what}: it is unclear which container runs the worker; give that one name: worker"
        )
    index = index or 0
    if image:
        containers[index]["image"] = image
    if not containers[index].get("image"):
        raise places[index].error(
            f"{what}: the worker's container has no image; add one here or to the fleet"
        )
    return PodTemplate(labels, annotations, spec, index)


def _find_pod(node: Node, what: str) -> tuple[Mapping, Mapping]:
    """The metadata and the spec, from a Pod or from whatever holds a template of one."""
    mapping = values.as_mapping(node, what)
    entries = mapping.entries
    nothing = Mapping(node.source, node.line, {}, {})
    if "containers" in entries:
        return nothing, mapping
    if "items" in entries:
        items = values.as_list(entries["items"], f"{what}, items")
        if len(items) != 1:
            raise node.error(f"{what}: this lists {len(items)} objects; save one Pod alone")
        return _find_pod(items[0], what)
    spec = values.as_mapping(entries.get("spec", nothing), f"{what}, spec")
    if "containers" in spec.entries:
        return values.as_mapping(entries.get("metadata", nothing), f"{what}, metadata"), spec
    for inner in (entries.get("template"), spec.entries.get("template")):
        if inner is not None:
            return _find_pod(inner, what)
    raise node.error(
        f"{what}: no containers are here; write a Pod, such as "
        "spec: {containers: [{name: worker, image: IMAGE}]}"
    )


def _check_spec(spec: Mapping, what: str) -> None:
    """Only the parts that are changed here. The API server checks the rest."""
    containers = _mappings_in(spec, "containers", what)
    if not containers:
        raise spec.keys["containers"].error(f"{what}: containers is empty; add the worker's")
    _mappings_in(spec, "volumes", what)
    for container in containers + _mappings_in(spec, "initContainers", what):
        _mappings_in(container, "env", what)
        _mappings_in(container, "volumeMounts", what)
        if "resources" in container.entries:
            resources = values.as_mapping(container.entries["resources"], f"{what}, resources")
            for key in {"requests", "limits"} & resources.entries.keys():
                values.as_mapping(resources.entries[key], f"{what}, {key}")
    deadline = spec.entries.get("activeDeadlineSeconds")
    if deadline is not None and not values.is_blank(deadline):
        seconds = _plain(deadline)
        if type(seconds) is not int or seconds < 1:
            raise deadline.error(f"{what}, activeDeadlineSeconds: write a number such as 3600")


def _mappings_in(parent: Mapping, key: str, what: str) -> list[Mapping]:
    what = f"{what}, {key}"
    nodes = values.as_list(parent.entries[key], what) if key in parent.entries else []
    return [values.as_mapping(it, what) for it in nodes if not values.is_blank(it)]


def _read_marks(metadata: Mapping, what: str, key: str) -> dict[str, str]:
    if key not in metadata.entries:
        return {}
    return {
        name: values.as_text(value, f"{what}, {key}, {name}")
        for name, value in values.as_mapping(
            metadata.entries[key], f"{what}, {key}"
        ).entries.items()
        if not _STAMPED.fullmatch(name)
    }


def _plain(node: Node, is_text: bool = False) -> Any:
    if isinstance(node, Mapping):
        return {
            key: _plain(it, key in _TEXTS or (is_text and key != "valueFrom"))
            for key, it in node.entries.items()
            if not values.is_blank(it)
        }
    if isinstance(node, Sequence):
        return [_plain(it, is_text) for it in node.items if not values.is_blank(it)]
    if is_text or node.quoted:
        return node.text
    if re.fullmatch(r"0[0-7]{1,20}", node.text):
        return int(node.text, 8)
    return _OLD_BOOLEANS.get(node.text.lower(), node.value)


def _forget_life(spec: Manifest) -> None:
    """Remove what the cluster added to a Pod that has run."""
    for key in _FILLED_IN:
        spec.pop(key, None)
    containers = spec["containers"] + spec.get("initContainers", [])
    for owner, key in [(spec, "volumes"), *((it, "volumeMounts") for it in containers)]:
        if key in owner:
            owner[key] = [
                it for it in owner[key] if not str(it.get("name")).startswith(_TOKEN_VOLUME)
            ]
