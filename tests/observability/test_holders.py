"""A waiting job's holders as the API gives them, however old its evidence is."""

import asyncio

import httpx
import pytest
from starlette.applications import Starlette

from fleetwhy_reporter import api
from fleetwhy_reporter.live import LiveJobs
from tests.support.followers import Followers, in_state, waiting
from tests.support.inventory import host, offer


class Reader:
    def __init__(self, database):
        self._app = Starlette(routes=api.routes(database, LiveJobs(), None))

    def get(self, path):
        async def ask():
            async with httpx.AsyncClient(transport=httpx.ASGITransport(self._app), base_url="http://test") as client:
                return (await client.get(f"/api/v1/projects/main/{path}")).raise_for_status().json()

        return asyncio.run(ask())

    def holders(self, job="waiter"):
        return [(each["name"], each["job_id"]) for each in self.get(f"jobs/{job}")["rejections"][0]["holders"]]


@pytest.fixture
def reader(on_sqlite):
    return Reader(on_sqlite.database)


def start(pipeline, job_id, name, gpus, **more):
    pipeline.send("job.submitted", {"job_id": job_id, "name": name, "resources": {"gpu": gpus}, **more})


def without_news_of_the_waiter(pipeline):
    pipeline.on_the_way = lambda _, data: None if data.get("job_id") == "waiter" else data


def test_holders_are_those_of_now_with_their_ids(on_sqlite, reader):
    on_sqlite.fleet("lab", host("dgx", {"name": "outsider", "blocks": 1}), blocks=8)
    on_sqlite.fleet("small", host("one", resources={"cpu": 4, "memory": "16GB", "gpu": "H100:1"}))
    start(on_sqlite, "1", "train", 2, fleets=["lab"])
    start(on_sqlite, "2", "train", 1, fleets=["small"])
    start(on_sqlite, "3", "eval", 2, fleets=["lab"])
    start(on_sqlite, "waiter", "waiter", 8, retry=True)
    start(on_sqlite, "failed", "failed", 8)
    at_first = {("train", "1"), ("eval", "3"), ("outsider", None)}
    assert set(reader.holders()) == at_first

    without_news_of_the_waiter(on_sqlite)
    on_sqlite.send("job.finished", {"job_id": "3"})
    start(on_sqlite, "4", "train", 2, fleets=["lab"])
    assert reader.holders() == [("train", "1"), ("train", "4"), ("outsider", None)]
    (listed,) = reader.get("jobs?state=waiting")["jobs"]
    assert (listed["rejections"][0]["held_by"], "eval" in listed["message"]) == (["train", "outsider"], False)
    assert set(reader.holders("failed")) == at_first


def test_those_beyond_twenty_are_counted(on_sqlite, reader):
    on_sqlite.fleet("lab", *(host(f"dgx-{n}") for n in range(4)), blocks=8)
    for number in range(32):
        start(on_sqlite, str(number), f"sweep-{number}", 1)
    start(on_sqlite, "waiter", "waiter", 8, retry=True)
    without_news_of_the_waiter(on_sqlite)
    on_sqlite.send("job.finished", {"job_id": "0"})
    (rejection,) = reader.get("jobs/waiter")["rejections"]
    assert (len(rejection["holders"]), rejection["more_holders"] + 8 * rejection["more_instances"]) == (20, 11)
    assert "sweep-0" not in rejection["held_by"]


def test_a_teams_limit_is_held_by_that_teams_jobs(on_sqlite, reader):
    on_sqlite.fleet("lab", host("dgx"), blocks=8, team_gpus={"vision": 4})
    for job_id, team in (("1", "vision"), ("2", "vision"), ("3", "speech")):
        start(on_sqlite, job_id, "train", 1, team=team)
    start(on_sqlite, "waiter", "waiter", 4, team="vision", retry=True)
    without_news_of_the_waiter(on_sqlite)
    on_sqlite.send("job.finished", {"job_id": "1"})
    start(on_sqlite, "4", "eval", 1, team="vision")
    assert reader.holders() == [("train", "2"), ("eval", "4")]


def test_a_launch_holds_its_slot_whatever_the_instance_is_then_called(on_sqlite, reader):
    on_sqlite.send("offers.listed", {"name": "aws", "offers": [offer()]})
    on_sqlite.fleet("cloud", nodes="0..1")
    start(on_sqlite, "1", "train", 1)
    start(on_sqlite, "waiter", "waiter", 1, retry=True)
    assert reader.holders() == [("train", "1")]
    without_news_of_the_waiter(on_sqlite)
    launched = {"attempt_id": on_sqlite.launches[0]["attempt_id"], "instances": [{"name": "i-1"}]}
    on_sqlite.send("launch.succeeded", launched)
    assert reader.holders() == [("train", "1")]


def test_an_earlier_selectors_holder_gets_an_id_only_if_its_name_is_its_own(on_sqlite, reader):
    def as_earlier(event, data):
        if event == "fleets.rejected":
            for each in data["rejections"]:
                each.pop("holders"), each.pop("held_room")
        return data

    on_sqlite.on_the_way = as_earlier
    on_sqlite.fleet("lab", host("dgx"), blocks=8)
    for job_id, name in (("1", "train"), ("2", "train"), ("3", "eval")):
        start(on_sqlite, job_id, name, 2)
    start(on_sqlite, "waiter", "waiter", 8, retry=True)
    assert set(reader.holders()) == {("train", None), ("eval", "3")}


def test_a_followed_jobs_holder_is_found_by_its_name(tmp_path):
    followers = Followers(f"sqlite:///{tmp_path}/test.db")
    followers.start()
    followers.change(holder := in_state("train-1", "placed"), waiting("waiter"))
    followers.run(5)
    assert Reader(followers.database).holders() == [("train-1", holder.job_id)]
    followers.database.close()
