"""Finding the cluster, the credentials and the namespace, in kubectl's order."""

import os
from pathlib import Path
from typing import Any

import yaml
from kubernetes import config
from kubernetes.client import ApiClient, Configuration

from sqi.fleet.providers.base import ProviderError

_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_CONNECTIONS = 16  # more than the controller has threads


def make_client(context: str) -> tuple[ApiClient, str]:
    """The client, and the namespace that goes with its credentials."""
    # Without a host of ours, the library would fall back on localhost.
    settings = Configuration(host="", connection_pool_maxsize=_CONNECTIONS, retries=False)
    wanted = os.environ.get("KUBECONFIG") or "~/.kube/config"
    paths = [os.path.expanduser(it) for it in wanted.split(os.pathsep)]
    try:
        if files := _read_kubeconfigs(paths):
            namespace = _load_kubeconfig(files, context, settings)
        elif os.environ.get("KUBERNETES_SERVICE_HOST") and not context:
            config.load_incluster_config(settings)  # type: ignore[no-untyped-call]
            namespace = _OWN_NAMESPACE.read_text().strip()
        else:
            raise ProviderError(
                f"no credentials were found in {wanted}; set KUBECONFIG to a kubeconfig file, "
                "or run the controller in a Pod, with a service account and without `context`"
            )
    except (config.ConfigException, OSError) as error:
        # The library goes on to quote a faulty entry, with any key in it.
        cause = str(error).partition("/{")[0]
        raise ProviderError(f"the credentials cannot be used: {cause}") from None
    except (yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError):
        raise ProviderError(
            f"{wanted} is no valid kubeconfig; check it with `kubectl config view`"
        ) from None
    if not settings.host:
        raise ProviderError(f"the cluster in {wanted} has no server; add its URL")
    return ApiClient(settings), namespace or "default"


def _read_kubeconfigs(paths: list[str]) -> dict[str, Any]:
    files = {it: yaml.safe_load(Path(it).read_bytes()) for it in paths if os.path.isfile(it)}
    return {path: content for path, content in files.items() if content}


def _load_kubeconfig(files: dict[str, Any], context: str, settings: Configuration) -> str:
    # Of several files, kubectl takes the first one's current context, and the library the last's.
    current = (it.get("current-context") for it in files.values())
    context = context or next(filter(None, current), "")
    contexts = {
        entry["name"]: entry["context"]
        for content in reversed(files.values())
        for entry in content.get("contexts") or ()
    }
    if context not in contexts:
        fault = f"no context {context!r}" if context else "no current context"
        fix = f"set context to one of: {', '.join(sorted(contexts))}" if contexts else "add one"
        raise ProviderError(f"{os.pathsep.join(files)} has {fault}; {fix}")
    config.load_kube_config(os.pathsep.join(files), context, settings)  # type: ignore[no-untyped-call]
    return str(contexts[context].get("namespace") or "")
