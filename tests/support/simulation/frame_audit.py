"""What a request may do to frames: it loses none, repeats none, and leaves no stale one."""

from collections import defaultdict

from sqi.scheduler import events
from tests.support.simulation.books import frames_in, listed_tasks, pictures_of

MENDS = events.JobRetried | events.TaskRetried | events.TasksRequeued | events.FramesSkipped


def audit_request(event, books, state, runs, seen):
    """Brings the books up to date. `runs` are the attempts that may yet give a result."""
    pairs = [
        pair
        for job in state.jobs.values()
        if job.steps
        for pair in zip(books[job.id].steps, job.steps, strict=True)
    ]
    job_id = event.job.id if isinstance(event, events.JobSubmitted) else event.job_id
    added, named = {}, {}
    for book, step in pairs:
        is_own = book.job.id == job_id
        is_planned = isinstance(event, events.JobSubmitted) or getattr(event, "replan", None)
        if new := _follow_tasks(book, step, runs, is_planned=is_own and is_planned):
            added[book] = new
        if is_own and isinstance(event, events.TasksRequeued) and book.order in event.tasks_by_step:
            tasks = (it for it in event.tasks_by_step[book.order] if it in book.tasks)
            named[book] = pictures_of(step.space, tasks)
    if isinstance(event, events.JobSubmitted):
        added = {}
    seen["frames added"] += len(added)
    may_repeat = _all_after(added | named, [book for book, _ in pairs])
    gone = defaultdict(set, added)
    for book, step in pairs:
        done = pictures_of(step.space, step.succeeded)
        if undone := book.done - done:
            assert undone <= may_repeat[book], "a finished frame is to be rendered again"
            gone[book] = gone[book] | undone
            seen["frames redone" if book.job.id == job_id else "other job's frames redone"] += 1
        assert not named.get(book, set()) & done, "a requeued frame counts as done"
        if skipped := done - book.done:
            assert isinstance(event, events.FramesSkipped), "a frame is done that nobody rendered"
            asked = {int(it) for it in event.frames.split(",")}
            assert book.job.id == job_id, "a frame was skipped in another job"
            assert frames_in(skipped) <= asked, "a frame was skipped that nobody named"
            seen["frames skipped"] += 1
        if isinstance(event, events.FramesSkipped) and book.job.id == job_id:
            left = frames_in(book.pictures - done) if book.order == event.step_order else ()
            assert not any(str(it) in event.frames.split(",") for it in left), "a skip did nothing"
        book.done = done
        _follow_cancels(event, book, step, is_own=book.job.id == job_id)
    if gone:
        _check_nothing_stale(books, dict(gone), added | named, runs, job_id)
    for book, step in pairs:
        check_blocked(book, step)


def check_blocked(book, step):
    if step.job.status.is_terminal or not (book.links or book.job.options.depends_on_frames):
        return
    by_frame = [(it, offsets) for it, offsets in book.sources() if offsets]
    for index in step.waiting | step.delayed | step.blocked:
        made = book.tasks[index]
        lacks = any(it.needed_for(made, offsets) - it.done for it, offsets in by_frame)
        assert lacks == (index in step.blocked), "a task waits for other frames than it needs"


def _follow_tasks(book, step, runs, *, is_planned):
    """Returns the pictures that are new to the step."""
    listed = listed_tasks(step.space)
    assert len(listed) == step.task_count, "a step's space has other tasks than the step"
    tasks = {index: its for index, its in enumerate(listed) if index not in step.retired}
    if tasks == book.tasks and not is_planned:
        return set()
    assert all(listed[index] == its for index, its in book.tasks.items()), "a task has changed"
    expected = earlier = book.pictures
    if is_planned:
        going = (it.pictures for it in runs if it.step is book and it.is_going)
        expected = book.wanted.union(book.done, *going)
    book.tasks = tasks
    live = book.pictures
    assert sum(map(len, tasks.values())) == len(live), "a frame is in two tasks"
    assert live >= expected, "a frame is in no task"
    assert live <= expected, "a frame that nobody wants is in a task"
    return live - earlier


def _all_after(firsts, steps):
    """These pictures, and those of each task that needs one, however indirectly."""
    found = defaultdict(set, {step: set(its) for step, its in firsts.items()})
    frontier = list(firsts)
    while frontier:
        source = frontier.pop()
        for step in steps:
            for offsets in (offsets for it, offsets in step.sources() if it is source):
                for made in step.tasks.values():
                    if made - found[step] and source.needed_for(made, offsets) & found[source]:
                        found[step] |= made
                        frontier.append(step)
    return found


def _check_nothing_stale(books, gone, named, runs, origin_id):
    """A step that needs another in full, and has named frames itself, redoes only those."""
    for job in books.values():
        if job.is_deleted or (job.id != origin_id and _is_left_alone(job)):
            continue
        for step in job.steps:
            for source, offsets in step.sources():
                if source not in gone or (offsets is None and step in named):
                    continue
                stale = source.needed_for(step.done, offsets) & gone[source]
                assert not (step.done and stale), "a frame is older than one that it needs"
                for run in (it for it in runs if it.step is step):
                    run.is_stale |= bool(source.needed_for(run.pictures, offsets) & gone[source])


def _is_left_alone(job):
    """Whether the farm may not run it again by itself."""
    if not job.status.is_terminal:
        return False
    others = [job.books[it] for it in job.awaited_ids]
    is_barred = any(it.is_deleted or it.status in ("failed", "canceled") for it in others)
    is_unwanted = job.status == "canceled" and not job.cancel_reason
    return is_unwanted or is_barred or bool(job.lost_inputs)


def _follow_cancels(event, book, step, *, is_own):
    canceled = pictures_of(step.space, step.canceled - step.abandoned)
    book.canceled &= book.pictures
    if is_own and isinstance(event, MENDS):
        book.canceled &= canceled
    assert book.canceled <= canceled, "a frame that a person canceled has come back"
    if is_own and isinstance(event, events.JobCanceled | events.TaskCanceled):
        book.canceled = canceled
