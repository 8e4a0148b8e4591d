"""Workers as Kubernetes Jobs."""

import re
from importlib import metadata
from pathlib import Path

from sqi.documents import Mapping, values
from sqi.extras import describe_missing_extra
from sqi.fleet.providers.base import Provider, WorkerSize
from sqi.fleet.providers.kubernetes.pod_template import read_pod_template

KEYS = ("namespace", "context", "image", "pod_template")

_OLDEST_CLIENT = 37


def make_provider(own: Mapping, what: str, size: WorkerSize, folder: Path) -> Provider:
    if not _has_client():
        raise own.error(describe_missing_extra(f"{what}: Kubernetes", "kubernetes"))
    from sqi.fleet.providers.kubernetes.provider import KubernetesProvider

    namespace, context, image = (
        values.as_text(own.entries[key], f"{what}, {key}").strip() if key in own.entries else ""
        for key in ("namespace", "context", "image")
    )
    if namespace and not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", namespace):
        raise own.entries["namespace"].error(
            f"{what}, namespace: {namespace[:70]!r} is no namespace's name; "
            "use up to 63 small letters, digits and hyphens"
        )
    if re.search(r"\s", image):
        raise own.entries["image"].error(f"{what}, image: it holds a space; write NAME:TAG")
    template = read_pod_template(own, what, image, folder)
    return KubernetesProvider(template, size, namespace=namespace, context=context)


def _has_client() -> bool:
    try:
        return int(metadata.version("kubernetes").partition(".")[0]) >= _OLDEST_CLIENT
    except metadata.PackageNotFoundError:
        return False
