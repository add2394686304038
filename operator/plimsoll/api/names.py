"""The API group, and the labels and annotations that we read and write."""

GROUP = "plimsoll.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"

MANAGED_BY_LABEL = "app.kubernetes.io/managed-by"
MANAGER = "plimsoll"
OPERATOR_NAMESPACE = "plimsoll-system"  # where the operator is taken to run, unless it is told
DEPLOYMENT_LABEL = f"{GROUP}/deployment"
SHAPE_LABEL = f"{GROUP}/shape"
ROLE_LABEL = f"{GROUP}/role"  # "server", or "worker" on the pods of a replica's other nodes
GROUP_LABEL = f"{GROUP}/group"  # on the placeholders of all but a plan's first group
PLACEHOLDER_LABEL = f"{GROUP}/placeholder-for"  # on pods that only ask for a node
HELPER_LABEL = f"{GROUP}/helper"  # "router" or "waker", on a helper's objects and pods
HELPED_LABEL = f"{GROUP}/helper-for"  # on its pods
SHARED_LABEL = f"{GROUP}/shared-name"  # on a shared URL's objects and pods
ACCOUNT_LABEL = f"{GROUP}/allow-models"  # "true" on a ServiceAccount that resources may name
OPERATOR_LABEL = f"{GROUP}/operator"  # "true" on the operator's pods, for NetworkPolicies to let them in

RESOURCE_ANNOTATION = f"{GROUP}/resource"  # the whole name, which a label may be too short for
MEMBERS_ANNOTATION = f"{GROUP}/members"  # the resources behind a shared URL
PLAN_ANNOTATION = f"{GROUP}/plan"
MODEL_SHAPE_ANNOTATION = f"{GROUP}/model-shape"
TEMPLATE_HASH_ANNOTATION = f"{GROUP}/template-hash"
SPEC_HASH_ANNOTATION = f"{GROUP}/spec-hash"
REPLAN_ANNOTATION = f"{GROUP}/replan"
PROMOTE_ANNOTATION = f"{GROUP}/promote"
WITHDRAW_ANNOTATION = f"{GROUP}/withdraw"

ENGINE_CONTAINER = "vllm"
PROXY_CONTAINER = "nginx"
ROUTER_CONTAINER = "router"
ENGINE_PORT = 8000
API_KEY_VARIABLE = "VLLM_API_KEY"
DEFAULT_MAX_GPUS = 32  # for a resource that states no bound of its own
GPU_RESOURCE = "nvidia.com/gpu"
MIG_RESOURCE_PREFIX = "nvidia.com/mig-"  # and the profile, under the mixed strategy
DRA_DRIVER = "gpu.nvidia.com"  # NVIDIA's driver, and its DeviceClass of whole GPUs
DRA_RESOURCE = DRA_DRIVER  # in the ledger alone: GPUs that are had by a claim

LWS_API_VERSION = "leaderworkerset.x-k8s.io/v1"
LWS_KIND = "LeaderWorkerSet"
LWS_GROUP_LABEL = "leaderworkerset.sigs.k8s.io/group-index"
