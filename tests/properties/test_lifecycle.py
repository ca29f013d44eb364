"""Anything may happen in any order. Nothing is overbooked, forgotten, or left waiting while it fits."""

import itertools

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from fleetwhy import events
from fleetwhy._schema.envelope import written
from fleetwhy._schema.quantities import Range
from fleetwhy_engine.resources import CPU, GPU, MEMORY, PODS
from fleetwhy_selector.flow.placing import selection_for
from fleetwhy_selector.flow.turn import Turn
from tests.support import slow_selector, strategies
from tests.support.inventory import OVER_QUOTA, STOCK_OUT, offer
from tests.support.plain_values import amount_of, ask_of, parts_of
from tests.support.world import World

easy_jobs = st.sampled_from([{}, {"resources": {"gpu": 1}}, {"resources": {"cpu": "2.."}}, {"nodes": 2}])
jobs_in_parts = st.sampled_from(
    [
        {"replicas": 3, "resources": {"gpu": 1}},
        {"groups": [{"nodes": 1}, {"nodes": 1, "resources": {"gpu": 4}}]},
        {"groups": [{"replicas": 2, "resources": {"gpu": 1}}, {"replicas": 1, "resources": {"gpu": 4}}]},
    ]
)
SHARING = {"red": {"blocks": "auto"}, "green": {"sharing": "requests"}, "blue": {}}
fleet_settings = strategies.fields(
    nodes=st.sampled_from(["0..1", "0..2", "1..3", "2..3"]),
    idle_duration=st.sampled_from([0, 60, "off"]),
    placement=st.sampled_from(["cluster", "any"]),
)


ONE = Range(1)


def pieces_on(instance, job):
    """What runs on the instance, each as a job of one group."""
    if not job.groups:
        return [job] * instance.replicas
    plain = {"groups": (), "nodes": job.node_count}
    return [job.model_copy(update={**plain, "resources": job.groups[int(name)].resources}) for name in instance.groups]


class Lifecycle(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.world, self.numbers = World(), itertools.count()
        self.replies, self.in_the_cloud, self.sizes = [], set(), {}

    def pick(self, data, choices):
        return data.draw(st.sampled_from(list(choices)))

    @initialize(chosen=fleet_settings)
    def start(self, chosen):
        self.world.offers(
            *(offer(r, 1 + n, m) for r in strategies.REGIONS for n, m in enumerate(strategies.MACHINES[2:4]))
        )
        self.change_fleet("red", chosen)

    @rule(
        job=easy_jobs | easy_jobs | jobs_in_parts | strategies.jobs,
        retry=st.sampled_from([True, False, {"duration": 100}]),
        priority=st.integers(0, 1),
    )
    def submit(self, job, retry, priority):
        self.world.submit(f"job-{next(self.numbers)}", retry=retry, priority=priority, **job)

    @precondition(lambda self: self.world.project.jobs)
    @rule(data=st.data(), how=st.sampled_from(["finished", "cancelled"]))
    def end(self, data, how):
        self.world.send(f"job.{how}", {"job_id": self.pick(data, self.world.project.jobs)})

    @rule(name=st.sampled_from(strategies.FLEETS), chosen=fleet_settings)
    def change_fleet(self, name, chosen):
        self.world.fleet(name, **SHARING[name], **chosen)

    @rule(name=st.sampled_from(strategies.FLEETS), chosen=fleet_settings, machine=st.sampled_from(strategies.MACHINES))
    def list_a_host(self, name, chosen, machine):
        host = {"name": f"{name}-host-{strategies.MACHINES.index(machine)}", "resources": machine}
        self.world.fleet(name, host, **SHARING[name], **chosen)
        self.sizes.pop(name, None)

    @rule(name=st.sampled_from(strategies.FLEETS))
    def remove_fleet(self, name):
        self.world.send("fleet.removed", {"name": name})

    @rule(offers=strategies.offers)
    def change_offers(self, offers):
        self.world.offers(*offers, name="gcp")

    @precondition(lambda self: self.world.unanswered)
    @rule(
        data=st.data(),
        error=st.sampled_from([None, None, STOCK_OUT, OVER_QUOTA]),
        own_names=st.booleans(),
        partly=st.booleans(),
    )
    def answer(self, data, error, own_names, partly):
        self.answer_to(self.pick(data, self.world.unanswered), error, own_names, partly)

    def answer_to(self, request, error, own_names, partly):
        names = [f"i-{next(self.numbers)}" for _ in request.names] if own_names else list(request.names)
        names = names if error is None else names[1:] if partly else []
        self.in_the_cloud |= {(request.fleet, name) for name in names}
        self.replies.append((request, error, names))
        self.reply(*self.replies[-1])

    @precondition(lambda self: self.world.unanswered)
    @rule(data=st.data())
    def succeed(self, data):
        self.answer(data, None, False, False)

    @precondition(lambda self: self.world.unanswered)
    @rule(own_names=st.booleans())
    def succeed_late(self, own_names):
        request = self.world.unanswered[0]
        self.world.wait(self.world.policy.launch_timeout + 1)
        self.answer_to(request, None, own_names, False)

    @precondition(lambda self: self.replies)
    @rule(data=st.data())
    def answer_again(self, data):
        self.reply(*self.pick(data, self.replies))

    def reply(self, request, error, names):
        self.world.fail(error, request, *names) if error else self.world.succeed(request, *names)

    @precondition(lambda self: self.in_the_cloud)
    @rule(data=st.data())
    def remove_instance(self, data):
        fleet, name = self.pick(data, sorted(self.in_the_cloud))
        self.in_the_cloud.remove((fleet, name))
        self.world.send("instance.removed", {"name": name, "fleet": fleet})

    @rule(seconds=st.sampled_from([20, 70, 700]))
    def wait(self, seconds):
        self.world.wait(seconds)

    @rule()
    def restart(self):
        self.world.restart()

    def nodes(self):
        return [node for nodes in self.world.project.nodes.values() for node in nodes.values()]

    @invariant()
    def no_instance_is_overbooked(self):
        """Judged from the statuses that were published and the jobs as they were written."""
        project, placed = self.world.project, {}
        for job_id, story in self.world.stories.items():
            decision = story.current.decision
            if decision and decision.state == "placed":
                job = project.jobs[job_id].spec
                pieces = [(each.name, piece) for each in decision.instances for piece in pieces_on(each, job)]
                assert len(pieces) == (sum(each.least for each in job.groups) or (job.replicas or ONE).low * job.nodes)
                for name, piece in pieces:
                    placed.setdefault((decision.fleet, name), []).append(piece)
        for key, jobs in placed.items():
            node, fleet = project.node(key), project.fleets[key[0]].spec
            size = parts_of(node.spec.resources).size
            needs = [
                slow_selector.need(ask_of(job), fleet, node.spec.backend, node.spec, amount_of(None)) for job in jobs
            ]
            assert not node.releasing
            assert len(jobs) == 1 or all(job.nodes == 1 for job in jobs)
            assert sum(blocks for blocks, _ in needs) <= (slow_selector.blocks_of(fleet, size) or 1)
            assert all(sum(amounts[n] for _, amounts in needs) <= size[n] for n in range(3))

    @invariant()
    def no_fleet_grows_past_its_maximum(self):
        for name, fleet in self.world.project.fleets.items():
            size = sum(not node.releasing for node in self.world.project.nodes[name].values())
            assert size <= self.sizes.get(name, size) or size <= fleet.spec.nodes.high
            self.sizes[name] = size

    @invariant()
    def no_launched_instance_is_forgotten(self):
        assert {node.key for node in self.nodes() if node.launched} == self.in_the_cloud
        assert not any("host" in name for name in self.world.released())
        assert not self.world.parked

    @invariant()
    def no_job_waits_while_it_fits(self):
        """On a project loaded afresh, so that a stale index cannot hide it."""
        project = self.world.stored()
        turn = Turn(project, self.world.policy, self.world.now, str)
        for job in project.waiting:
            assert job.attempt_id or selection_for(turn, job).choose() is None

    @invariant()
    def what_is_stored_is_what_is_in_memory(self):
        def dumped(project):
            groups = (project.jobs, project.fleets, project.launches, project.setbacks, *project.nodes.values())
            return {
                (each.kind, each.key): each.model_dump(exclude={"spec": {"job_id"}})
                for g in groups
                for each in g.values()
            }

        assert dumped(self.world.stored()) == dumped(self.world.project)

    @invariant()
    def the_kept_inventory_is_the_one_built_afresh(self):
        def dumped(project):
            inventory = project.inventory
            pool = inventory.pool
            columns = (pool.ready, pool.open, pool.idle, pool.free_blocks, *map(pool.free, (CPU, MEMORY, GPU, PODS)))
            return (
                [(name, written(each.spec), each[1:]) for name, each in sorted(inventory.fleets.items())],
                inventory.fleet_names,
                [(node.key, written(node.spec), node[2:]) for node in pool.nodes],
                (inventory.backends, [inventory.catalog.keys[row] for row in range(len(inventory.catalog.offers))]),
                [column.tolist() for column in columns],
                [sorted(holder.name for holder in pool.holders(row)) for row in range(len(pool.nodes))],
                [(job.job_id, project.request(job)) for job in project.waiting],
            )

        assert dumped(self.world.project) == dumped(self.world.stored())

    def teardown(self):
        """With every job and fleet gone, all that we launched is asked to go too."""
        world = self.world
        world.batch([world.event("fleet.removed", {"name": name}) for name in strategies.FLEETS])
        world.batch([world.event("job.cancelled", {"job_id": job_id}) for job_id in world.project.jobs])
        assert self.in_the_cloud <= {(each.fleet, each.name) for each in world.of_kind(events.ReleaseRequested)}
        assert all(story.status().final for story in world.stories.values())


TestLifecycle = Lifecycle.TestCase
TestLifecycle.settings = settings(max_examples=60, stateful_step_count=40)
