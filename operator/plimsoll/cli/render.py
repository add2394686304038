"""`plimsoll render`."""

from dataclasses import replace

import typer

from plimsoll.api.names import DEFAULT_MAX_GPUS, OPERATOR_NAMESPACE
from plimsoll.cli.options import (
    AllowPrivileged,
    Files,
    MaxGpus,
    Namespace,
    OperatorNamespace,
    PickerImage,
    ProxyImage,
    Recursive,
    RouterImage,
    ScraperNamespaces,
    VllmImage,
)


def render(
    files: Files,
    recursive: Recursive = False,
    namespace: Namespace = "default",
    vllm_image: VllmImage = None,
    router_image: RouterImage = None,
    proxy_image: ProxyImage = None,
    allow_privileged: AllowPrivileged = False,
    max_gpus: MaxGpus = DEFAULT_MAX_GPUS,
    operator_namespace: OperatorNamespace = OPERATOR_NAMESPACE,
    scraper_namespaces: ScraperNamespaces = None,
    picker_image: PickerImage = None,
) -> None:
    """Print the objects that the operator would apply. Exits with 1 if something cannot be placed."""
    from plimsoll.manifests.kubectl_yaml import as_yaml
    from plimsoll.preview.files import plan_offline, read_inputs
    from plimsoll.rollout.endpoint.sharing import urls_of_files

    inventory, policy = read_inputs(
        files,
        namespace,
        vllm_image,
        allow_privileged=allow_privileged,
        max_gpus=max_gpus,
        recursive=recursive,
    )
    policy = replace(
        policy, operator_namespace=operator_namespace, scraper_namespaces=tuple(scraper_namespaces or ())
    ).with_helper_images(router_image, proxy_image, picker_image)
    plans = plan_offline(inventory, policy)
    for assumption in plans.assumptions:
        typer.echo(assumption, err=True)
    for each in plans.deployments:
        name, plan = "/".join(each.resource.key), each.outcome.plan
        if not each.is_placed:
            typer.echo(f"{name}: {each.outcome.state.notice.message}", err=True)
        for warning in plan.warnings if plan else ():
            typer.echo(f"{name}: warning: {warning}", err=True)
        for made in each.outcome.objects:
            typer.echo(f"---\n{as_yaml(made)}", nl=False)
    urls = list(urls_of_files([(each.resource, each.outcome) for each in plans.deployments]))
    for url in urls:
        for name, refusal in url.refused.items():
            typer.echo(f"{name}: {refusal.message}", err=True)
        for made in url.objects(policy):
            typer.echo(f"---\n{as_yaml(made)}", nl=False)
    raise typer.Exit(plans.exit_code or int(any(url.refused for url in urls)))
