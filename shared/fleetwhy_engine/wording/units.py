"""One unit for the sizes that a reader compares."""

import re
from collections.abc import Iterable

from fleetwhy._schema.quantities import GIB, MIB
from fleetwhy_engine.resources import MEMORY, Bytes, Resource

_MB = re.compile(r"(?<![\w-])(\d+)MB\b")
_MIB = re.compile(r"(?<![\w-])(\d+) MiB\b")
_GB = re.compile(r"(?<!\d)(\d{1,9}(?:\.\d)?)(?:GB| GiB)")
_WANTED_MEMORY = re.compile(r"(?<![\w.])memory=[^,)]*")


class _InMebibytes(Bytes):
    def show(self, amount: int) -> str:
        return f"{amount // MIB} MiB" if amount >= MIB else super().show(amount)

    def show_shortfall(self, amount: int) -> str:
        return f"{-(-amount // MIB)} MiB"


def alike(resource: Resource, *amounts: int | None) -> Resource:
    """Memory that is written in MiB throughout, if any of these amounts needs that unit."""
    needed = resource == MEMORY and any(each and resource.show(each).endswith(" MiB") for each in amounts)
    return _InMebibytes(resource) if needed else resource


def wanted_as_in(details: Iterable[str], wanted: str) -> str:
    """The request's memory in MiB, if that is how the details give it."""
    if " MiB" not in (said := " ".join(details)):
        return wanted

    def converted(found: re.Match[str]) -> str:
        text = _GB.sub(lambda size: f"{round(float(size[1]) * GIB) // MIB} MiB", found[0])
        bounds = text.removeprefix("memory=")
        least = bounds.partition("..")[0] or bounds
        return text if f"wanted {least}" in said else found[0]

    return _WANTED_MEMORY.sub(converted, wanted)


def has_mb(text: str) -> bool:
    return bool(_MB.search(text))


def in_mib(text: str) -> str:
    """A patch says MB, as dstack does, and means MiB. Our files take both."""
    return _MB.sub(r"\1MiB", text)


def in_mb(text: str) -> str:
    """For a run of dstack's, whose files take only MB."""
    return _MIB.sub(r"\1MB", text)
