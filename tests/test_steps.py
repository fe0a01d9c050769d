from maskgen.steps import IN_ORDER, TOGETHER, run_alone, run_in_lockstep


def task(log, name, steps, holds=0, in_order=False):
    yield holds
    for step in range(steps):
        log.append(f"{name}{step}")
        yield
    if in_order:
        yield IN_ORDER
    log.append(name)
    return name


def test_each_step_is_taken_for_all_tasks_before_the_next():
    log = []
    run_in_lockstep([task(log, "a", 2), task(log, "b", 1)])
    assert log == ["a0", "b0", "a1", "b", "a"]


def test_a_task_can_wait_for_all_earlier_ones():
    log = []
    run_in_lockstep([task(log, "a", 3), task(log, "b", 0, in_order=True), task(log, "c", 0)])
    assert [entry for entry in log if len(entry) == 1] == ["c", "a", "b"]


def test_tasks_that_drift_apart_come_together_again():
    def uneven(name, steps):
        yield from task([], name, steps)
        yield TOGETHER
        yield from task(log, name, 1)

    log = []
    run_in_lockstep([uneven("a", 5), uneven("b", 0)])
    assert log == ["a0", "b0", "a", "b"]


def test_large_tasks_run_one_at_a_time():
    log = []
    run_in_lockstep(task(log, name, 1, holds=36_000_000) for name in "ab")
    assert log == ["a0", "a", "b0", "b"]


def test_a_task_alone_gives_its_result():
    assert run_alone(task([], "a", 2, in_order=True)) == "a"
