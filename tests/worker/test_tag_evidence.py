"""What a worker tells the server about the origin of its tags."""

import json

from sqi.worker.profile import MAX_EVIDENCE_CHARS


def test_detected_tags_name_their_evidence_but_no_variables_value(farm, tmp_path):
    for version in range(10, 30):
        (tmp_path / f"tool{version}").mkdir()
    tool = {"checks": [{"path_glob": f"{tmp_path}/tool*"}], "version": {"from": r"tool(?P<v>\d+)$"}}
    detectors = [{"tag": "tool", **tool}]
    detectors += [{"tag": tag, "checks": [{"env": "TOOL_KEY"}]} for tag in ("keyed", "overridden")]
    config = json.dumps({"capabilities": {"detect": detectors}})
    farm.start_worker(config=config, tags="overridden=no", env={"TOOL_KEY": "hunter2"})

    worker = farm.get(f"/workers/{farm.worker('worker')['id']}")

    evidence = worker["tag_evidence"]
    assert set(evidence) == set(worker["tags"]) - {"overridden"}
    assert evidence["keyed"] == "$TOOL_KEY"
    assert evidence["tool-29"] == f"{tmp_path}/tool29"
    assert evidence["tool"].startswith(f"{tmp_path}/tool10; {tmp_path}/tool11; ")
    assert len(evidence["tool"]) == MAX_EVIDENCE_CHARS
    assert "hunter2" not in json.dumps(worker)
