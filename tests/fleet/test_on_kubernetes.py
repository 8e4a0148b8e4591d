"""Fleets on a real Kubernetes control plane, with a stand-in for the kubelet."""

import gzip
import json
import os
import time
import uuid

import pytest
import yaml

from sqi.fleet.providers.base import Launch, LaunchState, ProviderError
from tests.support.farm import wait_until
from tests.support.fleets.kubelet import timestamp
from tests.support.fleets.kubernetes_rig import (
    CORE,
    EXAMPLE_POD,
    JOBS,
    KubernetesRig,
    ScriptedApi,
    make_kubeconfig,
)
from tests.support.fleets.proof import StandInFleet, prove_fleet

pytestmark = [pytest.mark.slow, pytest.mark.process, pytest.mark.xdist_group("kubernetes")]


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with KubernetesRig(tmp_path_factory.mktemp("rig")) as rig:
        yield rig


@pytest.fixture
def fleet(rig, tmp_path):
    with rig.reached(), StandInFleet(rig, tmp_path) as fleet:
        yield fleet


def example_with(**spec):
    return yaml.safe_load(EXAMPLE_POD.read_text())["spec"] | spec


def change(rig, fleet, **keys):
    fleet.provider = fleet.make_provider(rig.entry(str(fleet.worker_command)) | keys)


def wait_for_words(fleet, name, words):
    def said():
        launch = fleet.launches()[name]
        return launch if words in launch.words else None

    return wait_until(said, f"{name} to say {words!r}")


def remains_of(rig, prefix):
    items = (it for path in (JOBS, f"{CORE}/pods", f"{CORE}/secrets") for it in rig.api.items(path))
    return [it for it in items if it["metadata"]["name"].startswith(prefix)]


@pytest.mark.farm
def test_a_fleet_renders_through_a_killed_controller_a_time_limit_and_an_eviction(rig, tmp_path):
    prove_fleet(rig, tmp_path)


def test_a_crash_shows_its_log_and_stopping_leaves_nothing(rig, fleet):
    crashed, running = fleet.start(1), fleet.start(2)
    fleet.end(crashed, 3)
    launch = fleet.wait_for(crashed, LaunchState.FAILED)
    assert launch.words == "Error, exit code 3: the stand-in ends, and spills [hidden]"
    fleet.variables_of(running)
    assert len(remains_of(rig, fleet.prefix)) == 6

    fleet.provider.stop(launch)
    fleet.provider.stop(Launch(running, LaunchState.PENDING))
    wait_until(lambda: not remains_of(rig, fleet.prefix), "the Pods and Secrets to go")


def test_a_job_with_a_launchs_name_but_not_its_label_is_left_alone(rig, fleet):
    name = f"{fleet.prefix}1"
    is_untouched = rig.add_foreign(name)
    with pytest.raises(ProviderError, match="already exists"):
        fleet.start(1)
    for launch_id in ("", str(uuid.uuid4())):
        fleet.provider.stop(Launch(name, LaunchState.PENDING, launch_id))
    assert (fleet.launches(), is_untouched()) == ({}, True)


def test_launches_that_can_never_run_fail_with_the_clusters_words(rig, fleet):
    change(rig, fleet, image="misspelt:1")
    no_image = fleet.start(1)
    change(rig, fleet, pod_template=example_with(hostPID=True))
    refused = fleet.start(2)
    change(rig, fleet)
    with rig.held():
        no_secret = fleet.start(3)
        rig.api.delete(f"{CORE}/secrets/{no_secret}")

    assert '"misspelt:1": not found' in fleet.wait_for(no_image, LaunchState.FAILED).words
    assert "violates PodSecurity" in fleet.wait_for(refused, LaunchState.FAILED).words
    wait_for_words(fleet, no_secret, f'secret "{no_secret}" not found')
    pod = rig.pod_of(no_secret)["metadata"]["name"]
    rig.api.merge(f"{CORE}/pods/{pod}/status", {"status": {"startTime": timestamp(seconds_ago=90)}})
    assert "not found" in fleet.wait_for(no_secret, LaunchState.FAILED).words


def test_a_misspelt_template_and_a_namespace_without_the_role_are_refused(rig, fleet):
    change(rig, fleet, pod_template=example_with(nodeSelecter={"a": "b"}))
    with pytest.raises(ProviderError, match=r'unknown field "spec.template.spec.nodeSelecter"'):
        fleet.start(1)
    change(rig, fleet, namespace="default")
    with pytest.raises(ProviderError, match=r'sqi-fleet" cannot list resource "pods"'):
        fleet.launches()
    change(rig, fleet)
    assert remains_of(rig, fleet.prefix) == []


def test_launches_wait_for_quota_and_for_gpus(rig, fleet):
    path = f"{CORE}/resourcequotas"
    rig.api.create(
        path, {"metadata": {"name": "q"}, "spec": {"hard": {"requests.nvidia.com/gpu": 0}}}
    )
    wait_until(lambda: rig.api.items(path)[0]["status"].get("used"), "the quota to count")
    change(rig, fleet, gpus=1)

    def is_refused():
        """The API server hears of the quota a moment after it is made."""
        name = fleet.start(1 + len(fleet.launches()))
        launch = wait_for_words(fleet, name, "nvidia.com/gpu")
        assert launch.state == LaunchState.PENDING
        return name if "exceeded quota" in launch.words else None

    name = wait_until(is_refused, "the quota to hold a launch back")
    rig.api.delete(f"{path}/q")
    assert wait_for_words(fleet, name, "Insufficient nvidia.com/gpu").state == LaunchState.PENDING


def test_a_pod_that_has_run_serves_as_a_template(rig, fleet, tmp_path):
    change(rig, fleet, pod_template=example_with(automountServiceAccountToken=True))
    first = fleet.start(1, KEPT="yes")
    fleet.wait_for(first, LaunchState.RUNNING)
    saved = rig.pod_of(first)
    assert "kube-api-access" in str(saved["spec"])
    del saved["spec"]["automountServiceAccountToken"]
    saved["spec"]["nodeName"] = "a-node-that-has-gone"
    (tmp_path / "saved.yaml").write_text(yaml.safe_dump(saved))

    change(rig, fleet, pod_template="saved.yaml")
    second = fleet.start(2)
    variables = fleet.variables_of(second)
    assert (variables["SQI_WORKER_NAME"], variables["KEPT"]) == (second, "yes")
    pod = rig.pod_of(second)
    assert "kube-api-access" not in str(pod["spec"])
    assert first not in json.dumps(pod)


def test_in_a_pod_the_service_account_is_used(rig, fleet, tmp_path, monkeypatch):
    with open(os.environ["KUBECONFIG"].split(os.pathsep)[0]) as file:
        own = json.load(file)
    (tmp_path / "token").write_text(own["users"][0]["user"]["token"])
    (tmp_path / "namespace").write_text("render")
    authority = own["clusters"][0]["cluster"]["certificate-authority"]
    library, ours = "kubernetes.config.incluster_config", "sqi.fleet.providers.kubernetes"
    name = fleet.start(1)
    with monkeypatch.context() as patch:
        patch.setattr(f"{library}.SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
        patch.setattr(f"{library}.SERVICE_CERT_FILENAME", authority)
        patch.setattr(f"{ours}.credentials._OWN_NAMESPACE", tmp_path / "namespace")
        patch.delenv("KUBECONFIG")
        patch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        patch.setenv("KUBERNETES_SERVICE_PORT", str(rig.api.base_url.port))
        assert [it.name for it in fleet.make_provider().list_launches(fleet.prefix)] == [name]


def test_listing_5000_launches_takes_under_a_second_of_processor_time(rig, fleet, monkeypatch):
    """Copies of a real Job and its running Pod, compressed as the API server would."""
    name = fleet.start(1, **{f"SQI_WORKER_SETTING_{it}": "x" * 40 for it in range(8)})
    uid = fleet.wait_for(name, LaunchState.RUNNING).id
    real = {"jobs": rig.api.get(f"{JOBS}/{name}").json(), "pods": rig.pod_of(name)}
    uids = [str(uuid.uuid4()) for _ in range(5000)]
    bodies = {}
    for kind, item in real.items():
        text = json.dumps(item, separators=(",", ":"))
        copies = (
            text.replace(name, f"{fleet.prefix}{number}").replace(uid, it)
            for number, it in enumerate(uids, 1)
        )
        bodies[kind] = gzip.compress(f'{{"items":[{",".join(copies)}]}}'.encode(), 1)
        print(f"{kind}: {len(text) * len(uids) / 1e6:.0f} MB")

    with ScriptedApi() as api, monkeypatch.context() as patch:
        api.answer = lambda request: (200, bodies[request.resource])
        (fleet.folder / "config").write_text(json.dumps(make_kubeconfig(api.url, {})))
        patch.setenv("KUBECONFIG", str(fleet.folder / "config"))
        provider = fleet.make_provider()
        costs_s = []
        for _ in range(3):
            before_s = time.process_time()
            launches = provider.list_launches(fleet.prefix)
            costs_s.append(time.process_time() - before_s)
    print("processor seconds:", *(f"{it:.2f}" for it in costs_s))
    assert [it.state for it in launches] == [LaunchState.RUNNING] * 5000
    assert min(costs_s) < 1
