from sqi.model.listing import JobFilter, PageRequest
from sqi.scheduler.effects import InsertJob
from sqi.store import queries
from sqi.store.commit import commit
from tests.support.builders import needs, submission


def test_filters_match_in_any_case_and_owners_and_projects_whole(database):
    jobs = {"a": ("Zoë", "Étoile"), "b": ("ZOË", "moth"), "c": ("Zoëy", "Étoile 2")}
    events = [
        submission(job_id, (1, needs()), owner=owner, project=project)
        for job_id, (owner, project) in jobs.items()
    ]
    commit(database, [InsertJob(it.job, it.content) for it in events])
    for wanted, expected in [
        (JobFilter(owner="zoë"), ["a", "b"]),
        (JobFilter(project="éTOILE"), ["a"]),
        (JobFilter(owner="zoë", project="MOTH"), ["b"]),
        (JobFilter(owner="%"), []),
        (JobFilter(search="étoile 2"), ["c"]),
        (JobFilter(search="é.*("), []),
    ]:
        found = queries.list_job_ids(database, wanted, PageRequest(limit=10))
        assert found == (expected, len(expected))
