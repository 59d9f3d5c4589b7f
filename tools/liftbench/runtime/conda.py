"""Locks and installs conda-forge packages without root.

The set-up script imports this under Python 3.11 with py-rattler alone, so it needs nothing else.
"""

import asyncio
import json
import sys
from pathlib import Path
from typing import Any

from rattler import BuildString, Channel, PackageRecord, RepoDataRecord, Subdir, VirtualPackage, install, solve

LOCKS = Path(__file__).parent / "locks"
CHANNEL = "conda-forge"


async def install_lock(
    lock: Path, prefix: Path, downloads: Path, final_prefix: Path | None = None, platform: str | None = None
) -> None:
    """Install exactly the locked packages into `prefix`, to be run from `final_prefix` when that differs."""
    platform = platform or str(Subdir.current())
    packages = json.loads(lock.read_text(encoding="utf-8-sig"))["platforms"].get(platform)
    if packages is None:
        raise LookupError(f"{lock}: has no packages for {platform}; lock that platform too")
    await install(
        [_record(package) for package in packages],
        target_prefix=prefix,
        cache_dir=downloads,
        platform=Subdir(platform),
        show_progress=False,
        alternative_target_prefix=final_prefix,
    )


def _record(package: dict[str, Any]) -> RepoDataRecord:
    record = PackageRecord(
        name=package["name"],
        version=package["version"],
        build=BuildString(package["build"]),
        build_number=0,
        subdir=package["subdir"],
        noarch=package.get("noarch"),
        sha256=bytes.fromhex(package["sha256"]),
    )
    channel = Channel(CHANNEL).base_url
    url = f"{channel.rstrip('/')}/{package['subdir']}/{package['file']}"
    return RepoDataRecord(record, package["file"], url, channel)


async def relock(lock: Path) -> None:
    """Solve the lock's `specs` again for each platform that it lists, and rewrite it, one package a line."""
    document = json.loads(lock.read_text(encoding="utf-8-sig"))
    blocks = []
    for platform in document["platforms"]:
        records = await solve(
            [CHANNEL],
            document["specs"],
            platforms=[Subdir(platform), Subdir("noarch")],
            virtual_packages=VirtualPackage.detect(),
        )
        lines = ",\n".join(f"   {json.dumps(_entry(record))}" for record in sorted(records, key=lambda r: r.file_name))
        blocks.append(f'  "{platform}": [\n{lines}\n  ]')
    specs, platforms = json.dumps(document["specs"]), ",\n".join(blocks)
    lock.write_text(f'{{\n "schema_version": 1,\n "specs": {specs},\n "platforms": {{\n{platforms}\n }}\n}}\n')


def _entry(record: RepoDataRecord) -> dict[str, Any]:
    return {
        "name": record.name.normalized,
        "version": str(record.version),
        "build": str(record.build),
        "subdir": record.subdir,
        "file": record.file_name,
        "sha256": (record.sha256 or b"").hex(),
    } | ({"noarch": "python"} if record.noarch.python else {})


if __name__ == "__main__":
    for name in sys.argv[1:]:
        asyncio.run(relock(Path(name)))
