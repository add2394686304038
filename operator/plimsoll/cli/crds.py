"""`plimsoll crds`."""

import typer


def crds() -> None:
    """Print this version's CRDs, for `kubectl apply --server-side --force-conflicts -f -`."""
    from plimsoll.api.crds import custom_resource_definitions
    from plimsoll.manifests.kubectl_yaml import as_yaml

    typer.echo("---\n".join(map(as_yaml, custom_resource_definitions())), nl=False)
