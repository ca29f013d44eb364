"""dstack's resource syntax: what a job or fleet asks for, and what a machine has."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, cast

from pydantic import (
    BeforeValidator,
    SerializerFunctionWrapHandler,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
    model_serializer,
    model_validator,
)

from fleetwhy._schema.base import Model, Names, shown
from fleetwhy._schema.quantities import CPUS, SIZE, CpuRange, Cpus, GpuRange, Range, Size, SizeRange

_MOST_HARDWARE_KEPT, _LONGEST_HARDWARE_KEPT = 4096, 500
_SEPARATORS = frozenset(":, ")
_ARCHES = {"x86": "x86", "x86_64": "x86", "amd64": "x86", "arm": "arm", "arm64": "arm", "aarch64": "arm"}
_VENDORS = {name: name for name in ("nvidia", "amd", "google", "intel", "tenstorrent")}
_VENDORS |= {"tpu": "google", "tt": "tenstorrent"}


def _one_of(spellings: Mapping[str, str]) -> BeforeValidator:
    def read(value: Any) -> str:
        if not isinstance(value, str) or value.strip().lower() not in spellings:
            raise ValueError(f"expected one of {', '.join(dict.fromkeys(spellings.values()))}, got {shown(value)}")
        return spellings[value.strip().lower()]

    return BeforeValidator(read)


def _capability(value: Any) -> str:
    text = ".".join(map(str, value)) if isinstance(value, list) and len(value) == 2 else str(value).strip()
    if not re.fullmatch(r"[0-9]{1,2}(\.[0-9])?", text):
        raise ValueError(f"expected a compute capability such as 7.5, got {shown(value)}")
    return text if "." in text else f"{text}.0"


Arch = Annotated[str, _one_of(_ARCHES)]
Vendor = Annotated[str, _one_of(_VENDORS)]


def _is_scalar(value: Any) -> bool:
    return isinstance(value, str | int | float) and not isinstance(value, bool)


def _split(value: object, example: str) -> list[str]:
    parts = str(value).replace(" ", "").split(":")
    if not all(parts):
        raise ValueError(f"expected something like {example}, got {shown(value)}")
    return parts


def _fields_of(value: object, labelled: list[tuple[str, str]]) -> dict[str, str]:
    fields: dict[str, str] = {}
    for field, part in labelled:
        if field in fields:
            raise ValueError(f"expected one {field}, got {shown(fields[field])} and {shown(part)} in {shown(value)}")
        fields[field] = part
    return fields


def _gpu_field(part: str) -> str:
    if part.lower() in _VENDORS:
        return "vendor"
    if part[0].isalpha():
        return "name"
    return "memory" if any(character.isalpha() for character in part) else "count"


def _is_plain(name: str) -> bool:
    """It can be written in the short form."""
    return _gpu_field(name) == "name" and _SEPARATORS.isdisjoint(name)


class Cpu(Model):
    """`4..`, `arm:8` or a mapping. Counted in thousandths."""

    arch: Arch | None = None
    count: CpuRange | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_short_form(cls, value: Any) -> Any:
        if _is_scalar(value):
            parts = _split(value, "4, 2..8 or arm:8")
            if len(parts) == 1 and parts[0].lower() not in _ARCHES:
                return {"count": parts[0]}
            return _fields_of(value, [("arch" if part[0].isalpha() else "count", part) for part in parts])
        if isinstance(value, Mapping) and value and value.keys() <= {"min", "max"}:
            return {"count": value}
        return value

    @model_serializer(mode="wrap")
    def _to_short_form(self, as_mapping: SerializerFunctionWrapHandler) -> Any:
        if self.model_extra:
            return as_mapping(self)
        count = CPUS.write_range(self.count) if self.count else None
        return ":".join(filter(None, (self.arch, count))) or {}


class Gpu(Model):
    """`A100,H100:40GB..:2`, in any order, or a mapping."""

    vendor: Vendor | None = None
    name: Names = ()
    memory: SizeRange | None = None
    count: GpuRange = Range(1)
    total_memory: SizeRange | None = None
    compute_capability: Annotated[str, BeforeValidator(_capability)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_short_form(cls, value: Any) -> Any:
        if _is_scalar(value):
            return _fields_of(value, [(_gpu_field(part), part) for part in _split(value, "H100:80GB:8")])
        return value

    @field_validator("name", mode="before")
    @classmethod
    def _split_names(cls, value: Any) -> Any:
        names = value.split(",") if isinstance(value, str) else value or ()
        if not isinstance(names, list | tuple):
            return [names]
        return [name.strip().removeprefix("tpu-") if isinstance(name, str) else name for name in names]

    @model_serializer(mode="wrap")
    def _to_short_form(self, as_mapping: SerializerFunctionWrapHandler) -> Any:
        if self.total_memory or self.compute_capability or self.model_extra or not all(map(_is_plain, self.name)):
            return as_mapping(self)
        memory = SIZE.write_range(self.memory) if self.memory else None
        return ":".join(filter(None, (self.vendor, ",".join(self.name), memory, self.count.written())))


class Resources(Model):
    """What is asked for. A field that is None was not written."""

    cpu: Cpu | None = None
    memory: SizeRange | None = None
    gpu: Gpu | None = None
    disk: SizeRange | None = None
    shm_size: Size | None = None

    @field_validator("disk", mode="before")
    @classmethod
    def _unwrap_size(cls, value: Any) -> Any:
        return value["size"] if isinstance(value, Mapping) and value.keys() == {"size"} else value


class Hardware(Model):
    """What one machine has. Without `disk`, any size can be had."""

    cpu: Cpus
    memory: Size
    gpu: Gpu | None = None
    disk: Size | None = None
    arch: Arch = "x86"

    @field_validator("gpu")
    @classmethod
    def _one_kind_of_gpu(cls, gpu: Gpu | None) -> Gpu | None:
        if gpu is None:
            return None
        if "count" not in gpu.model_fields_set:
            gpu = gpu.model_copy(update={"count": Range(1, 1)})
        if len(gpu.name) > 1 or not gpu.count.exact or (gpu.memory and not gpu.memory.exact):
            raise ValueError("expected what the machine has, such as H100:80GB:8, not a range or a choice")
        return gpu if gpu.count.low else None


_hardware_read: dict[str, Hardware] = {}


def _read_once(written: Any, read: ValidatorFunctionWrapHandler) -> Hardware:
    """Thousands of offers or instances have the same few. One with unknown keys is not shared, as those may change."""
    if type(written) is not dict:
        return cast(Hardware, read(written))
    if (hardware := _hardware_read.get(key := repr(written))) is None:
        hardware = cast(Hardware, read(written))
        if len(_hardware_read) >= _MOST_HARDWARE_KEPT:
            _hardware_read.clear()
        if not hardware.model_extra and len(key) < _LONGEST_HARDWARE_KEPT:
            _hardware_read[key] = hardware
    return hardware


SharedHardware = Annotated[Hardware, WrapValidator(_read_once)]
