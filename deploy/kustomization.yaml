# The operator, without Helm. Apply crds/ first: they are left out, as deleting them deletes every model.
#   kubectl apply --server-side --force-conflicts -k crds
#   kubectl apply --server-side --force-conflicts -k deploy
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - plimsoll.yaml
configurations:
  - image-fields.conf
images:
  # No image is published: build the Dockerfile, push it, and put its name in newName.
  - name: plimsoll-operator
    newName: plimsoll-operator
