"""Reads the files of --base, which may be broken."""

from collections.abc import Sequence
from pathlib import Path

from plimsoll.errors import PlimsollError
from plimsoll.manifests.documents import Allowance, TooMuchError
from plimsoll.manifests.folders import is_empty_folder, manifest_files, unread_subfolders
from plimsoll.manifests.inventory import Inventory, take_inventory
from plimsoll.manifests.reading import Manifest, read_manifests


def read_base(
    paths: Sequence[str], namespace: str, head: Inventory, *, recursive: bool
) -> tuple[Inventory, list[str]]:
    """What can be read of the old files, and what was left out. A change that mends them must pass."""
    manifests: list[Manifest] = []
    faults: list[str] = []
    allowance = Allowance()
    for path in paths:
        manifests += _readable_part(path, faults, recursive, allowance)
    may_lack_pools = bool(faults)
    try:
        base = take_inventory(manifests, namespace)
    except PlimsollError:
        valid: dict[object, Manifest] = {}
        for manifest in manifests:
            try:
                alone = take_inventory([manifest], namespace)
            except PlimsollError as error:
                faults.append(str(error))
                may_lack_pools |= manifest.body.get("kind") != "InferenceDeployment"
                continue
            names = (*alone.resources, *alone.pools, *alone.profiles)
            # Of two with one name, the later is what an apply leaves.
            valid[(manifest.body["kind"], names) if names else id(manifest)] = manifest
        base = take_inventory(valid.values(), namespace)
    notes = [left_out(fault) for fault in faults]
    if not (recursive or head.unread_folders):  # the change may have emptied them
        base.unread_folders = unread_subfolders(paths)
        notes += base.unread_notes()
    if may_lack_pools and (lacking := sorted(head.pools.keys() - base.pools.keys())):
        base.pools = head.pools | base.pools
        notes.append(
            f"The base lacks these pools, so their current definitions are used: {', '.join(lacking)}."
        )
    return base, notes


def left_out(fault: str) -> str:
    """The note for a part of the base that cannot be used."""
    return f"Skipped in the base, and assumed not to be running: {'; '.join(fault.splitlines())}"


def _readable_part(path: str, faults: list[str], recursive: bool, allowance: Allowance) -> list[Manifest]:
    """Broken files go to `faults`. A wrong path is refused: left out, it would show everything as new."""
    if path != "-" and not Path(path).exists():
        raise PlimsollError(f"--base {path} does not exist: if nothing runs yet, name an empty folder")
    try:
        files = [] if is_empty_folder(path) else manifest_files(path, recursive=recursive, option="--base")
    except PlimsollError as error:
        raise PlimsollError(f"--base: {error}") from None
    manifests = []
    for file in files:
        try:
            manifests += read_manifests([file], allowance=allowance)
        except TooMuchError as error:
            raise PlimsollError(f"--base: {error}") from None
        except PlimsollError as error:
            faults.append(str(error))
    return manifests
