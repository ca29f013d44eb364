"""Kubernetes' way of steering jobs: labels and taints on instances, selectors and tolerations on jobs."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, model_validator

from fleetwhy._schema.base import Model, Name, NotAFlag, shown
from fleetwhy._schema.secrets import safe_from_scrubbing

MOST_LABELS = 1000
MOST_RULES = 100
_LABEL_TEXT = re.compile(r"[A-Za-z0-9._/-]{0,317}")


def _label_text(text: str) -> str:
    if not _LABEL_TEXT.fullmatch(text):
        raise ValueError(f"expected up to 317 letters, digits, '.', '-', '_' or '/', got {shown(text)}")
    return text


LabelValue = Annotated[str, AfterValidator(_label_text)]
LabelKey = Annotated[str, Field(min_length=1), AfterValidator(_label_text)]


class Taint(Model):
    key: LabelKey
    value: LabelValue = ""
    effect: LabelKey = "NoSchedule"
    """One that this release does not know keeps jobs off."""

    @property
    def keeps_jobs_off(self) -> bool:
        return self.effect != "PreferNoSchedule"


class Toleration(Model):
    key: LabelValue = ""
    operator: Literal["Equal", "Exists"] = "Equal"
    value: LabelValue = ""
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] = ""

    @model_validator(mode="before")
    @classmethod
    def _drop_seconds(cls, written: Any) -> Any:
        """They say when a pod is evicted, and not where it may start."""
        if not isinstance(written, Mapping):
            return written
        return {key: value for key, value in written.items() if key != "tolerationSeconds" and value is not None}

    @model_validator(mode="after")
    def _suits_its_operator(self) -> Self:
        if self.operator == "Equal" and not self.key:
            raise ValueError("expected a key, or `operator: Exists` to tolerate every taint")
        if self.operator == "Exists" and self.value:
            raise ValueError("expected no value with `operator: Exists`")
        return self


def _from_pairs(value: Any) -> Any:
    is_pairs = isinstance(value, list) and all(isinstance(pair, list) and len(pair) == 2 for pair in value)
    return {str(key): item for key, item in value} if is_pairs else value


def _team_name(value: Any) -> Any:
    """Another spelling must not make another team, which its limit would miss."""
    return unicodedata.normalize("NFKC", value).strip().lower() if isinstance(value, str) else value


def _each_team_once(value: Any) -> Any:
    spellings: dict[Any, Any] = {}
    if isinstance(value, Mapping):
        for key in value:
            if (first := spellings.setdefault(_team_name(key), key)) != key:
                raise ValueError(f"expected each team once, got {shown(first)} and {shown(key)}")
    return value


Team = Annotated[Name, BeforeValidator(_team_name)]
Labels = Annotated[
    dict[LabelKey, LabelValue],
    Field(max_length=MOST_LABELS),
    BeforeValidator(_from_pairs),
    PlainSerializer(safe_from_scrubbing),
]
GpusByTeam = Annotated[
    dict[Team, Annotated[int, Field(ge=0, le=10**9), NotAFlag]],
    Field(max_length=MOST_LABELS),
    BeforeValidator(_each_team_once),
    BeforeValidator(_from_pairs),
    PlainSerializer(safe_from_scrubbing),
]
Taints = Annotated[tuple[Taint, ...], Field(max_length=MOST_RULES)]
Tolerations = Annotated[tuple[Toleration, ...], Field(max_length=MOST_RULES)]
