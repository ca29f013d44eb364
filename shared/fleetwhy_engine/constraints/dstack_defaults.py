"""When dstack's implied resources apply."""

from fleetwhy._schema.configuration import Configuration
from fleetwhy._schema.inventory import Fleet
from fleetwhy._schema.job import Job


def implies_sizes(spec: Configuration) -> bool:
    if isinstance(spec, Fleet):
        return spec.type is not None and spec.resources is not None
    return isinstance(spec, Job) and spec.type is not None


def uses_default_image(spec: Configuration) -> bool:
    return isinstance(spec, Job) and spec.type is not None and not spec.image
