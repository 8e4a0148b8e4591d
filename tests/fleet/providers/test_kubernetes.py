"""Settings, credentials, manifests and states. `test_on_kubernetes.py` has the real cluster."""

import json
import os
import threading
from datetime import datetime
from importlib import metadata

import msgspec
import pytest

from sqi.documents import DocumentError
from sqi.fleet.providers.base import Launch, LaunchState, ProviderError
from sqi.fleet.providers.kubernetes.states import Resource, read_launches
from sqi.fleet.settings import read_fleets
from tests.support.fleets.kubernetes_rig import ScriptedApi, make_kubeconfig
from tests.support.fleets.proof import read_provider, write_program

PENDING, RUNNING, STOPPING, ENDED, FAILED = LaunchState
PREFIX, NAME = "cpu-3fa9c1-", "cpu-3fa9c1-7"
TOKEN = "sqi_" + "t0-_" * 10 + "ken"
SPEC = {"containers": [{"name": "render", "image": "studio:1"}], "priorityClassName": "low"}
POD = {"metadata": {"labels": {"team": "fx"}}, "spec": SPEC}


@pytest.fixture
def kubeconfig(private_home, monkeypatch):
    for name in ("KUBECONFIG", "KUBERNETES_SERVICE_HOST"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("no_proxy", "*")
    (private_home / ".kube").mkdir()
    return private_home / ".kube/config"


@pytest.fixture
def api(kubeconfig):
    with ScriptedApi() as api:
        kubeconfig.write_text(json.dumps(make_kubeconfig(api.url, {"token": "first"})))
        yield api


@pytest.fixture
def provider(tmp_path):
    return read_provider(tmp_path, provider="kubernetes", image="studio:1")


@pytest.fixture
def started(api, tmp_path):
    """Gives the Pod template of the Job that a fleet with these keys makes."""

    def start(variables=(), **keys):
        read_provider(tmp_path, provider="kubernetes", **keys).start(NAME, dict(variables), TOKEN)
        return api.requests[-2].body["spec"]["template"]

    return start


def variables_in(container):
    return {it["name"]: it.get("value") for it in container["env"]}


def with_worker(**container):
    return {"containers": [{"name": "worker", "image": "studio:1", **container}]}


@pytest.mark.parametrize(
    ("keys", "line", "message"),
    [
        ("namespace: render", 2, "it has no image and no pod_template"),
        ("image: a\n  namespace: Render_1", 6, "'Render_1' is no namespace's name"),
        ("image: a b", 5, "image: it holds a space"),
        ("pod_template: absent.yaml", 5, "there is no file .*absent.yaml"),
        ("pod_template: {kind: Service, spec: {}}", 5, "no containers are here"),
        ("pod_template: {kind: List, items: []}", 5, "this lists 0 objects"),
        ("pod_template:\n    containers: []", 6, "containers is empty"),
        ("pod_template:\n    containers: {name: a}", 6, "must be a list"),
        ("pod_template:\n    containers:\n    - name: a", 7, "container has no image"),
        ("pod_template: {containers: [{name: a}, {name: b}]}", 5, "which container runs"),
        ("pod_template: {containers: [{env: [A=1]}]}", 5, "env: write 'key: value'"),
        ("pod_template: {containers: [{resources: {limits: 2}}]}", 5, "limits: write 'key"),
        ("pod_template: {containers: [{}], activeDeadlineSeconds: 1h}", 5, "such as 3600"),
    ],
)
def test_a_wrong_setting_is_refused_with_its_place(tmp_path, keys, line, message):
    path = tmp_path / "fleets.yaml"
    path.write_text(f"fleets:\n- name: cpu\n  provider: kubernetes\n  max_workers: 1\n  {keys}\n")
    with pytest.raises(DocumentError, match=f"fleets.yaml:{line}: fleet cpu.*{message}"):
        read_fleets(path)


@pytest.mark.parametrize("version", [None, "31.0.0"])
def test_an_absent_or_old_client_is_named_with_its_command(tmp_path, monkeypatch, version):
    def find_version(name):
        if version is None:
            raise metadata.PackageNotFoundError(name)
        return version

    monkeypatch.setattr(metadata, "version", find_version)
    with pytest.raises(DocumentError, match=r'needs the extra kubernetes.*"kubernetes>=37"'):
        read_provider(tmp_path, provider="kubernetes", image="a")


@pytest.mark.parametrize(
    "saved",
    [
        {"kind": "Pod", **POD, "status": {}},
        {"kind": "PodTemplate", "metadata": {"labels": {"not": "this"}}, "template": POD},
        {"kind": "Job", "spec": {"backoffLimit": 4, "template": POD}},
        {"kind": "List", "items": [POD]},
    ],
)
def test_each_form_of_a_template_makes_the_same_pod(started, tmp_path, saved):
    (tmp_path / "pod.json").write_text(json.dumps(saved), encoding="utf-16")
    template = started(pod_template="pod.json")
    assert template == started(pod_template=POD)
    assert template["metadata"]["labels"] == {"team": "fx", "sqi-farm/fleet": "cpu-3fa9c1"}
    assert template["spec"] == started(pod_template=SPEC)["spec"]
    assert template["spec"]["priorityClassName"] == "low"


def test_yaml_means_what_it_does_to_kubectl_and_numbers_may_stand_for_text(started, tmp_path):
    (tmp_path / "pod.yaml").write_text(
        "metadata: {labels: {show: 1.10}, creationTimestamp: null}\n"
        "spec:\n"
        "  hostIPC: yes\n"
        "  tolerations:\n"
        "  volumes: [{name: a, secret: {secretName: a, defaultMode: 0440}}]\n"
        "  containers:\n"
        "  - image: a\n"
        "    env: [{name: A, value: 010}, {name: B, valueFrom: {secretKeyRef: {optional: true}}}]\n"
    )
    template = started(pod_template="pod.yaml")
    spec = template["spec"]
    assert template["metadata"]["labels"]["show"] == "1.10"
    assert (spec["hostIPC"], spec["volumes"][0]["secret"]["defaultMode"]) == (True, 0o440)
    assert "tolerations" not in spec
    assert spec["containers"][0]["env"][:2] == [
        {"name": "A", "value": "010"},
        {"name": "B", "valueFrom": {"secretKeyRef": {"optional": True}}},
    ]


def test_the_fleet_changes_the_workers_container_and_keeps_the_rest(started):
    own = {"SQI_WORKER_NAME": "old", "SQI_WORKER_JOIN_TOKEN": "old", "LOG": "$(SQI_WORKER_NAME)"}
    spec = with_worker(
        args=["wrapped"],
        env=[{"name": key, "value": value} for key, value in own.items()],
        resources={"limits": {"cpu": 9, "ephemeral-storage": "9Gi"}},
    )
    spec["containers"].insert(0, {"name": "licence", "image": "licence:1"})
    spec |= {"restartPolicy": "Always", "automountServiceAccountToken": True, "nodeName": "big"}

    template = started(
        {"SQI_WORKER_NAME": NAME}, pod_template=spec, image="new:2", cpus=2, memory_mb=500
    )
    spec = template["spec"]
    other, worker = spec["containers"]
    assert (other["image"], worker["image"]) == ("licence:1", "new:2")
    assert (worker.get("command"), worker["args"]) == (None, ["wrapped"])
    assert worker["resources"] == {
        "requests": {"cpu": "2", "memory": "500Mi"},
        "limits": {"cpu": "2", "memory": "500Mi", "ephemeral-storage": "9Gi"},
    }
    assert [(it["name"], it.get("value")) for it in worker["env"][:3]] == [
        ("SQI_WORKER_NAME", NAME),
        ("LOG", "$(SQI_WORKER_NAME)"),
        ("SQI_WORKER_JOIN_TOKEN", None),
    ]
    assert variables_in(other) == {"NVIDIA_VISIBLE_DEVICES": "void"}
    assert (spec["restartPolicy"], spec["enableServiceLinks"]) == ("Never", False)
    assert (spec["automountServiceAccountToken"], spec["nodeName"]) == (True, "big")


@pytest.mark.parametrize(
    ("gpus", "own_limits", "limits", "visible"),
    [
        (0, {}, {}, "void"),
        (0, {"nvidia.com/gpu": 0}, {"nvidia.com/gpu": 0}, "void"),
        (0, {"nvidia.com/mig-1g.5gb": 1}, {"nvidia.com/mig-1g.5gb": 1}, None),
        (2, {}, {"nvidia.com/gpu": "2"}, None),
        (2, {"amd.com/gpu": 1}, {"amd.com/gpu": "2"}, None),
    ],
)
def test_a_pod_sees_only_the_gpus_that_it_asks_for(started, gpus, own_limits, limits, visible):
    env = [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}]
    spec = with_worker(env=env, resources={"limits": own_limits})
    (worker,) = started(pod_template=spec, gpus=gpus)["spec"]["containers"]
    assert worker["resources"]["limits"] == limits
    assert variables_in(worker).get("NVIDIA_VISIBLE_DEVICES") == visible


@pytest.mark.parametrize(("own", "limit"), [(None, "600s"), ("3600s", "600s"), ("90s", "90s")])
def test_the_templates_deadline_is_the_time_limit_if_shorter(started, own, limit):
    variables = {"SQI_WORKER_TIME_LIMIT": own} if own else {}
    template = started(variables, pod_template={**SPEC, "activeDeadlineSeconds": 600})
    assert variables_in(template["spec"]["containers"][0])["SQI_WORKER_TIME_LIMIT"] == limit


def test_the_fingerprint_follows_the_templates_content_and_not_its_layout(tmp_path):
    def fingerprint(text, **keys):
        (tmp_path / "pod").write_text(text)
        return read_provider(
            tmp_path, provider="kubernetes", pod_template="pod", **keys
        ).fingerprint

    plain = "containers: [{name: a, image: b}]"
    assert fingerprint(plain) == fingerprint("# hello\nspec: {containers: [{image: b, name: a}]}")
    others = [fingerprint(plain, **{it: "c"}) for it in ("image", "context", "namespace")]
    assert len({fingerprint(plain), fingerprint(f"{plain}\nnodeName: c"), *others}) == 5


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "no credentials were found in ~/.kube/config; set KUBECONFIG"),
        ("users: [{token: s3cret", "is no valid kubeconfig"),
        ("[s3cret]", "is no valid kubeconfig"),
        ({"current-context": ""}, "no current context; set context to one of: test"),
        ({"current-context": "old"}, "has no context 'old'"),
        ({"clusters": [{"name": "test", "cluster": {}}]}, "has no server"),
        ({"users": [{"name": "test", "token": "s3cret"}]}, "Expected key user"),
    ],
)
def test_without_usable_credentials_nothing_is_contacted(
    kubeconfig, provider, monkeypatch, content, message
):
    if isinstance(content, dict):
        content = json.dumps(make_kubeconfig("http://cluster.invalid", {}) | content)
    if content:
        kubeconfig.write_text(content)
    monkeypatch.setattr("socket.getaddrinfo", lambda *it: 1 / 0)
    with pytest.raises(ProviderError, match=message) as refusal:
        provider.list_launches(PREFIX)
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("keys", "token", "namespace"),
    [
        ({}, "a", "of-a"),
        ({"context": "b"}, "b", "default"),
        ({"context": "b", "namespace": "own"}, "b", "own"),
    ],
)
def test_contexts_are_chosen_as_by_kubectl(api, tmp_path, monkeypatch, keys, token, namespace):
    for name, own in (("a", "of-a"), ("b", None)):
        (tmp_path / name).write_text(
            json.dumps(make_kubeconfig(api.url, {"token": name}, own, name))
        )
    (tmp_path / "empty").touch()
    paths = (str(tmp_path / it) for it in ("absent", "empty", "a", "b"))
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(paths))
    read_provider(tmp_path, provider="kubernetes", image="a", **keys).list_launches(PREFIX)
    seen = {(it.headers["Authorization"], it.namespace) for it in api.requests}
    assert seen == {(f"Bearer {token}", namespace)}


def test_a_tokens_file_may_end_with_a_new_line(api, kubeconfig, provider):
    (kubeconfig.parent / "token").write_text("s3cret\n")
    kubeconfig.write_text(json.dumps(make_kubeconfig(api.url, {"tokenFile": "token"})))
    provider.list_launches(PREFIX)
    assert api.requests[0].headers["Authorization"] == "Bearer s3cret"


def test_expired_credentials_are_read_again(api, kubeconfig, provider):
    provider.list_launches(PREFIX)
    answer = api.answer
    refusal = 401, {"message": "Unauthorized"}
    api.answer = lambda it: answer(it) if "second" in it.headers["Authorization"] else refusal
    with pytest.raises(ProviderError, match=r"^Unauthorized$"):
        provider.list_launches(PREFIX)
    kubeconfig.write_text(kubeconfig.read_text().replace("first", "second"))
    assert provider.list_launches(PREFIX) == []


@pytest.mark.process
def test_a_credential_plugin_that_hangs_holds_no_call_up(api, kubeconfig, provider, tmp_path):
    gate, version = tmp_path / "gate", "client.authentication.k8s.io/v1"
    answer = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": "a"}})
    wait = f"for _ in $(seq 9000); do [ -e '{gate}' ] && break; sleep 0.01; done"
    plugin = write_program(tmp_path / "plugin", f"#!/bin/sh\n{wait}\necho '{answer}'\n")
    user = {"exec": {"apiVersion": version, "command": str(plugin)}}
    kubeconfig.write_text(json.dumps(make_kubeconfig(api.url, user)))

    provider.timeout_s = 0.05
    with pytest.raises(ProviderError, match="did not answer in time"):
        provider.start(NAME, {}, TOKEN)
    gate.touch()
    provider.timeout_s = 90
    provider.list_launches(PREFIX)
    assert {(it.command, it.headers["Authorization"]) for it in api.requests} == {
        ("GET", "Bearer a")
    }


def test_a_silent_server_holds_no_call_up(api, provider):
    is_over = threading.Event()
    api.answer = lambda _: (is_over.wait(90), (200, {"items": []}))[1]
    provider.timeout_s = 0.05
    with pytest.raises(ProviderError, match=r"did not answer in time|timed out"):
        provider.list_launches(PREFIX)
    is_over.set()


def test_a_busy_server_is_asked_again(api, provider, monkeypatch):
    monkeypatch.setattr("sqi.fleet.providers.kubernetes.api._BUSY_WAIT_S", 0)
    answer = api.answer
    api.answer = lambda it: (429, b"Too many requests") if len(api.requests) < 3 else answer(it)
    provider.start(NAME, {}, TOKEN)
    assert [it.resource for it in api.requests] == ["jobs", "jobs", "jobs", "secrets"]


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        ((200, b"<h1>Sign in</h1>"), "not from Kubernetes"),
        ((200, {}), "not from Kubernetes"),
        ((502, b"Bad\r\ngateway \xff" * 200), "^status 502: Bad gateway"),
    ],
)
def test_a_proxys_answer_is_an_error_and_no_empty_list(api, provider, answer, message):
    api.answer = lambda _: answer
    with pytest.raises(ProviderError, match=message) as refusal:
        provider.list_launches(PREFIX)
    assert len(str(refusal.value)) <= 500


def test_a_refused_secret_takes_its_job_along_and_shows_no_token(api, provider):
    answer = api.answer
    api.answer = lambda it: (
        (403, {"message": f"denied: {it.body['stringData']}"})
        if it.resource == "secrets"
        else answer(it)
    )
    with pytest.raises(ProviderError, match="denied") as refusal:
        provider.start(NAME, {}, TOKEN)
    assert TOKEN not in str(refusal.value)
    last = api.requests[-1]
    assert (last.command, last.body["preconditions"]) == ("DELETE", {"uid": "job-uid"})


def at(minute):
    """The scripted cluster's clock says 12:30, years from ours."""
    return f"2001-01-01T12:{minute:02}:00Z"


def job(*conditions):
    status = {"conditions": [condition(it) for it in conditions]}
    return {"metadata": {"name": NAME, "uid": "job-uid"}, "status": status}


def condition(kind, status="True"):
    return {"type": kind, "status": status, "reason": "Why", "message": "so"}


def pod(phase, state=None, *, deleted=None, init=None, started=30, **status):
    metadata = {
        "name": f"{NAME}-x",
        "uid": "pod-uid",
        "deletionTimestamp": deleted and at(deleted),
        "ownerReferences": [{"kind": "Job", "name": NAME, "uid": "job-uid"}],
        "annotations": {"kubectl.kubernetes.io/default-container": "worker"},
    }
    if state:
        status["containerStatuses"] = [
            {"name": "sidecar", "state": {"running": {}}},
            {"name": "worker", "state": state},
        ]
    if init:
        status["initContainerStatuses"] = [{"name": "fetch", "state": init}]
    return {"metadata": metadata, "status": {"phase": phase, "startTime": at(started), **status}}


def waits(reason):
    return {"waiting": {"reason": reason}}


def ends(code, reason="Error", message=""):
    return {"terminated": {"exitCode": code, "reason": reason, "message": message}}


def warning(uid, message, minute=30):
    return {"involvedObject": {"uid": uid}, "message": message, "lastTimestamp": at(minute)}


@pytest.fixture
def listed(api, provider):
    def list_launches(**objects):
        api.date = "Mon, 01 Jan 2001 12:30:00 GMT"
        api.listed |= objects
        return provider.list_launches(PREFIX)

    return list_launches


def judged(jobs, pods=()):
    jobs, pods = msgspec.convert((jobs, pods), tuple[list[Resource], list[Resource]])
    return read_launches(jobs, pods, [], datetime.fromisoformat(at(30)))


RUNS = {"running": {}}
DISRUPTED = [condition("DisruptionTarget")]
UNCONFIGURED = "CreateContainerConfigError"


@pytest.mark.parametrize(
    ("its_pod", "state", "words"),
    [
        (pod("Pending", waits("ContainerCreating"), started=1), PENDING, "ContainerCreating"),
        (
            pod("Pending", waits("PodInitializing"), init=waits("ErrImagePull")),
            FAILED,
            "ErrImagePull",
        ),
        (pod("Failed", init=ends(2)), FAILED, "container fetch: Error, exit code 2"),
        (pod("Running", ends(0)), ENDED, ""),
        (pod("Running", ends(137, "OOMKilled")), FAILED, "OOMKilled, exit code 137"),
        (pod("Failed", ends(1, message=f"a\n{TOKEN}")), FAILED, "Error, exit code 1: a [hidden]"),
        (pod("Failed", reason="OutOfcpu", message="no room"), FAILED, "OutOfcpu: no room"),
        (pod("Failed", ends(0), reason="Evicted", message="disk"), FAILED, "Evicted: disk"),
        (pod("Failed", ends(137), reason="Evicted", conditions=DISRUPTED), ENDED, "Why: so"),
        (pod("Failed", ends(137), reason="DeadlineExceeded"), ENDED, "DeadlineExceeded"),
        (pod("Failed", reason="DeadlineExceeded"), FAILED, "DeadlineExceeded"),
        (pod("Running", RUNS, deleted=29, conditions=DISRUPTED), STOPPING, "Why: so"),
        (pod("Running", RUNS, deleted=20), ENDED, ""),
        (pod("Failed", ends(143), deleted=31), ENDED, ""),
    ],
)
def test_the_pod_gives_state_and_words(its_pod, state, words):
    assert judged(jobs=[job()], pods=[its_pod]) == [Launch(NAME, state, "job-uid", words)]


@pytest.mark.parametrize(
    ("condition", "state"), [("Complete", ENDED), ("Failed", ENDED), ("Suspended", PENDING)]
)
def test_a_job_without_a_pod_has_not_failed(condition, state):
    assert [it.state for it in judged(jobs=[job(condition)])] == [state]


def test_a_deleted_jobs_pod_counts_until_it_has_ended(listed):
    assert listed(pods=[pod("Running", RUNS)]) == [Launch(NAME, STOPPING, "job-uid")]
    assert listed(pods=[pod("Succeeded", ends(0))]) == []


@pytest.mark.parametrize(
    ("message", "state"),
    [
        ("Internal error occurred: failed calling webhook", PENDING),
        ('admission webhook "policy" denied the request: no', FAILED),
        ('pods "a" is forbidden: failed quota: q: must specify cpu', FAILED),
    ],
)
def test_the_latest_refusal_of_a_pod_fails_a_launch_unless_it_may_pass(listed, message, state):
    events = [
        warning("job-uid", message, 29),
        warning("job-uid", "is forbidden: earlier", 28),
        warning("another", "is forbidden: not ours", 30),
    ]
    assert listed(jobs=[job()], events=events) == [Launch(NAME, state, "job-uid", message)]


@pytest.mark.parametrize(("minute", "state"), [(2, PENDING), (29, FAILED)])
def test_a_volume_that_goes_on_failing_fails_the_launch(listed, minute, state):
    stuck = pod("Pending", waits("ContainerCreating"), started=1)
    launches = listed(jobs=[job()], pods=[stuck], events=[warning("pod-uid", "no volume", minute)])
    assert launches == [Launch(NAME, state, "job-uid", "no volume")]


@pytest.mark.parametrize(("started", "state"), [(30, PENDING), (28, FAILED)])
def test_a_missing_secret_is_waited_for_by_the_clusters_clock(listed, started, state):
    launches = listed(jobs=[job()], pods=[pod("Pending", waits(UNCONFIGURED), started=started)])
    assert launches == [Launch(NAME, state, "job-uid", UNCONFIGURED)]


def test_events_are_not_read_while_all_pods_run(api, listed):
    assert [it.state for it in listed(jobs=[job()], pods=[pod("Running", RUNS)])] == [RUNNING]
    assert [it.resource for it in api.requests] == ["pods", "jobs"]
