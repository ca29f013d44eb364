"""A job: the keys of a dstack run configuration that bear on placement, and ours."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from fleetwhy._schema.base import AnyCase, BackendName, ErrorText, Model, Name, Names, NotAFlag, OneOrMany, Text, shown
from fleetwhy._schema.configuration import Configuration, not_applied
from fleetwhy._schema.groups import Groups
from fleetwhy._schema.labels import Labels, Team, Tolerations
from fleetwhy._schema.limits import MOST_NODES, over_limit
from fleetwhy._schema.newer_keys import QUEUEING, Since, in_use, is_stored
from fleetwhy._schema.quantities import NODES, Duration, ReplicaRange, TimeLimit
from fleetwhy._schema.secrets import without_secrets
from fleetwhy._schema.volumes import Mounts

MOST_ATTEMPTS = 1000

RetryEvent = Annotated[Literal["no-capacity", "interruption", "error"], AnyCase]


class Retry(Model):
    on_events: Annotated[tuple[RetryEvent, ...], OneOrMany, Field(min_length=1)] = (
        "no-capacity",
        "interruption",
        "error",
    )
    duration: Duration = 3600


class ProviderError(Model):
    """What a provider answered when it refused a launch."""

    code: ErrorText | None = None
    message: ErrorText | None = None
    http_status: Annotated[int, Field(ge=0, le=999)] | None = None


class ObservedError(ProviderError):
    """A launch that an orchestrator tried itself. What is left out stands for every region or type."""

    backend: BackendName
    region: Name | None = None
    instance_type: Name | None = None
    spot: bool | None = None


class Job(Configuration):
    unapplied_keys = frozenset({"reservation", "instances", "schedule", "backend_options", "privileged"})
    unrelated_keys = frozenset(
        {"ports", "user", "working_dir", "home_dir", "python", "nvcc", "single_branch", "shell", "files", "dstack"}
        | {"stop_duration", "idle_duration", "utilization_policy", "startup_order", "stop_criteria"}
        | {"tags", "port", "gateway", "strip_prefix", "model", "https", "auth", "scaling", "rate_limits", "probes"}
        | {"ide", "version", "inactivity_duration", "router"}
    )

    type: Annotated[Literal["task", "service", "dev-environment"], AnyCase] | None = None
    image: Text | None = None
    docker: bool = False
    nodes: Annotated[int, Field(ge=1, le=NODES.limit), NotAFlag] = 1
    fleets: Names = ()
    creation_policy: Annotated[Literal["reuse", "reuse-or-create"], AnyCase] = "reuse-or-create"
    retry: Retry | None = None
    priority: Annotated[int, Field(ge=-(2**31), lt=2**31), NotAFlag] = 0
    max_attempts: Annotated[int, Field(ge=1, le=MOST_ATTEMPTS), NotAFlag] = 25
    observe: bool = False
    launch_errors: Annotated[tuple[ObservedError, ...], Field(max_length=MOST_ATTEMPTS)] = ()
    node_selector: Annotated[Labels, Since("1.1")] = Field(default_factory=dict)
    tolerations: Annotated[Tolerations, Since("1.1", only_permits=True)] = ()
    volumes: Annotated[Mounts, Since("1.2")] = ()
    replicas: Annotated[ReplicaRange | None, Since("1.2", matters=lambda replicas, _: replicas.low > 1)] = None
    groups: Annotated[Groups, Since("1.2")] = ()
    team: Annotated[Team | None, QUEUEING] = None
    max_duration: Annotated[TimeLimit, QUEUEING] = None
    requires: Names = Field(default=(), validate_default=True)
    """Last, since it is filled in from the keys above."""

    @model_validator(mode="before")
    @classmethod
    def _list_of_replicas_means_groups(cls, written: Any) -> Any:
        if not isinstance(written, Mapping) or not isinstance(listed := written.get("replicas"), list):
            return written
        if written.get("groups"):
            raise ValueError("expected `replicas` or `groups`, and found both")
        groups = [{"count": 1, **group} if isinstance(group, Mapping) else group for group in listed]
        return {key: value for key, value in written.items() if key != "replicas"} | {"groups": groups}

    @field_validator("requires")
    @classmethod
    def _with_newer_keys(cls, requires: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*requires, *(key for key, _ in in_use(cls, info.data)))))

    @field_validator("retry", mode="before")
    @classmethod
    def _retry_from_flag(cls, value: Any) -> Any:
        if isinstance(value, bool):
            return {} if value else None
        if isinstance(value, Mapping):
            return {key: item for key, item in without_secrets(dict(value)).items() if item is not None}
        if not isinstance(value, Retry):
            raise ValueError(f"expected true, false or a mapping with on_events and duration, got {shown(value)}")
        return value

    @field_validator("fleets", mode="before")
    @classmethod
    def _fleets_by_name(cls, value: Any) -> Any:
        """dstack also takes `{project, name}`, which it writes as `project/name`."""
        if not isinstance(value, list):
            return value
        return [
            "/".join(str(fleet[key]) for key in ("project", "name") if fleet.get(key))
            if isinstance(fleet, Mapping) and fleet.keys() <= {"project", "name"}
            else fleet
            for fleet in value
        ]

    @model_validator(mode="after")
    def _errors_need_observe(self) -> Self:
        if self.launch_errors and not self.observe:
            raise ValueError("launch_errors: expected only on a job with `observe: true`")
        return self

    @model_validator(mode="after")
    def _one_count_within_limits(self, info: ValidationInfo) -> Self:
        counts = {"nodes": self.nodes} if self.nodes > 1 else {}
        if self.replicas and self.replicas.high != 1:
            counts["replicas"] = self.replicas.low
        if self.groups:
            counts["groups"] = sum(group.least for group in self.groups)
        # An earlier release allowed more, and what it stored must still open.
        if not counts or is_stored(info):
            return self
        if len(counts) > 1 and (self.groups or counts["replicas"] > 1):
            raise ValueError("expected `{}` or `{}`, and found both".format(*counts))
        key, count = max(counts.items(), key=lambda item: item[1])
        if count > MOST_NODES:
            what = "replicas" if self.has_replicas else "nodes"
            raise ValueError(f"{key}: {over_limit(MOST_NODES, f'{what} in a job', count)}")
        return self

    @property
    def has_replicas(self) -> bool:
        """Its machines run copies of a service, each on its own, and are not the nodes of one task."""
        if not self.groups:
            return self.replicas is not None and self.nodes == 1
        if any(group.nodes for group in self.groups):
            return False
        return self.type == "service" or any(group.replicas for group in self.groups)

    @property
    def node_count(self) -> int:
        """How many machines must run it together."""
        return sum(group.least for group in self.groups) if self.groups and not self.has_replicas else self.nodes

    @property
    def warnings(self) -> tuple[str, ...]:
        if not self.groups:
            return super().warnings
        in_groups = sorted({key for group in self.groups for key in group.not_applied} - set(self.not_applied))
        warnings = [*super().warnings, *map(not_applied, in_groups)]
        if self.resources:
            warnings.append("`resources` beside `groups` is ignored, as in dstack: each group has its own")
        return tuple(warnings)

    def retries_on(self, event: str) -> bool:
        return self.retry is not None and event in self.retry.on_events
