"""`plimsoll import`."""

import typer

from plimsoll.cli.options import AllowPrivileged, Files, Recursive
from plimsoll.cli.process import print_message
from plimsoll.errors import PlimsollError


def import_(files: Files, recursive: Recursive = False, allow_privileged: AllowPrivileged = False) -> None:
    """Convert existing vLLM workloads to InferenceDeployments. Exits with 1 if one cannot be converted."""
    from plimsoll.importing.convert import import_objects
    from plimsoll.importing.kinds import KINDS
    from plimsoll.manifests.kubectl_yaml import as_yaml
    from plimsoll.manifests.reading import read_manifests

    objects = [each.body for each in read_manifests(files, recursive=recursive)]
    results = import_objects(objects, allow_privileged=allow_privileged)
    if not results:
        raise PlimsollError(
            "nothing in the input runs a vLLM server that is not Plimsoll's: give -f a "
            f"{', '.join(KINDS[:-1])} "
            f"or {KINDS[-1]}, as from `kubectl get deployments,services,configmaps -o yaml`"
        )
    for each in results:
        if each.resource:
            typer.echo(f"---\n{as_yaml(each.resource)}", nl=False)
            print_message("\n  ".join([f"{each.workload.title}: imported", *each.notes.lines()]))
        else:
            print_message(f"{each.workload.title}: not imported: {each.refusal}")
    if any(each.resource for each in results):
        print_message(
            "The replicas and layout are pinned as they were. To have them sized, add spec.traffic "
            "(`plimsoll traffic` writes it), and remove spec.replicas and spec.placement."
        )
    raise typer.Exit(0 if all(each.resource for each in results) else 1)
