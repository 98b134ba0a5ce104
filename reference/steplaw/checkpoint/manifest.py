"""The description of a checkpoint, to and from the metadata of its file."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from steplaw.checkpoint.layout import CheckpointError, Partition, Region, Run, regions_for
from steplaw.interface.optimizer import Options
from steplaw.interface.regression import Progress
from steplaw.rules.regression import REGRESSION

FORMAT = "steplaw.regression"
VERSION = 1


@dataclass(frozen=True)
class Manifest:
    coordinates: int
    prefix: Progress
    options: Options
    regions: tuple[Region, ...]
    partitions: tuple[Partition, ...]

    def to_metadata(self) -> dict[str, str]:
        # JSON has no NaN or infinity, so numbers are written as hexadecimal floats.
        options = {n: v.hex() if isinstance(v, float) else v for n, v in self.options.items()}
        text = json.dumps(asdict(self) | {"options": options}, separators=(",", ":"))
        return {"format": FORMAT, "version": str(VERSION), "manifest": text, "checksum": _sum(text)}

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str]) -> "Manifest":
        if metadata.get("format") != FORMAT:
            raise CheckpointError(f"its metadata does not name the format {FORMAT}")
        version = metadata.get("version", "")
        if version != str(VERSION):
            age = "newer" if version.isdecimal() and int(version) > VERSION else "unknown"
            raise CheckpointError(f"format version {version!r} is {age}; steplaw reads {VERSION}")
        text = metadata.get("manifest", "")
        if metadata.get("checksum") != _sum(text):
            raise CheckpointError("the manifest does not match its checksum: it was altered")
        try:
            manifest = _parsed(json.loads(text))
        except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
            raise CheckpointError(f"the manifest is malformed: {error!r}") from error
        manifest._check_layout()
        return manifest

    def _check_layout(self) -> None:
        needed = regions_for(self.coordinates)
        found_kinds, kinds = ([(r.name, r.encoding) for r in rs] for rs in (self.regions, needed))
        if found_kinds != kinds:
            raise CheckpointError(f"the regions are {found_kinds}, not {kinds}")
        if [partition.region for partition in self.partitions] != list(range(len(needed))):
            raise CheckpointError("each region needs one partition, in the order of the regions")
        for found, region, partition in zip(self.regions, needed, self.partitions, strict=True):
            if found.size != region.size:
                raise CheckpointError(
                    f"wrong region size: {region.name} has {found.size} bytes,"
                    f" but {self.coordinates} coordinates need {region.size}"
                )
            partition.check_covers(region)


def _sum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _parsed(data: Mapping[str, Any]) -> Manifest:
    options = {n: v if n == "accumulator" else float.fromhex(v) for n, v in data["options"].items()}
    return Manifest(
        _whole(data["coordinates"]),
        Progress.from_counters(data["prefix"]),
        REGRESSION.checked(options),
        tuple(Region(r["name"], r["encoding"], _whole(r["size"])) for r in data["regions"]),
        tuple(Partition(_whole(p["region"]), _runs(p["runs"])) for p in data["partitions"]),
    )


def _runs(listed: list[Mapping[str, Any]]) -> tuple[Run, ...]:
    return tuple(Run(_whole(run["start"]), _whole(run["stop"]), run["sha256"]) for run in listed)


def _whole(value: object) -> int:
    if type(value) is not int or value < 0:
        raise ValueError(f"{value!r} is not a whole number, zero or more")
    return value
