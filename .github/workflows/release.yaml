# Publishes the image, the chart, the wheel and the sdist of a tag such as v1.2.3. Set in the repository:
#   variable REGISTRY           where the image and the chart go, as HOST/PATH
#   variable REGISTRY_USERNAME  and secret REGISTRY_PASSWORD, which may push there
name: Release

on:
  push:
    tags: ["v*"]

permissions: {}

concurrency: release-${{ github.ref }}

# Values reach the scripts only through env, so that none is ever read as shell code.
env:
  REGISTRY: ${{ vars.REGISTRY }}

defaults:
  run:
    shell: bash

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # the upgrade test reads the last release from the history
          persist-credentials: false

      - name: Check the tag and the registry
        id: check
        run: |
          python3 tools/check_release.py "$GITHUB_REF_NAME"
          if [[ ! $REGISTRY =~ ^[a-z0-9.-]+(:[0-9]+)?(/[a-z0-9._-]+)*$ ]]; then
            echo "error: set the repository variable REGISTRY to HOST/PATH, in lower case and with no scheme" >&2
            exit 1
          fi

      - run: make test

  build:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - name: Build the packages
        id: packages
        run: |
          python3 -m venv "$RUNNER_TEMP/build"
          "$RUNNER_TEMP/build/bin/pip" install --quiet build
          "$RUNNER_TEMP/build/bin/python" -m build --outdir dist

      - name: Build the chart, with the released image as its default
        id: chart
        run: |
          cp --recursive --dereference charts/plimsoll "$RUNNER_TEMP/chart"
          sed --in-place "s|^  repository: .*|  repository: $REGISTRY/plimsoll-operator|" "$RUNNER_TEMP/chart/values.yaml"
          helm lint --strict "$RUNNER_TEMP/chart"
          helm package "$RUNNER_TEMP/chart" --destination dist

      - name: Build the image, and plan with it
        id: image
        run: |
          image="$REGISTRY/plimsoll-operator:${GITHUB_REF_NAME#v}"
          docker build --tag "$image" .
          docker run --rm --network none --interactive "$image" plan -f - <examples/llama-70b.yaml
          docker save --output dist/image.tar "$image"

      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: dist
          if-no-files-found: error
          retention-days: 7

  # The only job with a secret or a right to write. It runs none of the project's code, nor its dependencies'.
  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: release
          path: dist

      - name: Push the image and the chart
        id: push
        env:
          REGISTRY_USERNAME: ${{ vars.REGISTRY_USERNAME }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          : "${REGISTRY_USERNAME:?set this variable in the repository}" "${REGISTRY_PASSWORD:?set this secret in the repository}"
          version="${GITHUB_REF_NAME#v}"
          login=(login "${REGISTRY%%/*}" --username "$REGISTRY_USERNAME" --password-stdin)
          docker "${login[@]}" <<<"$REGISTRY_PASSWORD"
          helm registry "${login[@]}" <<<"$REGISTRY_PASSWORD"
          docker load --input dist/image.tar
          docker push "$REGISTRY/plimsoll-operator:$version"
          helm push "dist/plimsoll-$version.tgz" "oci://$REGISTRY"

      - name: Make the release
        id: release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          gh release create "$GITHUB_REF_NAME" dist/*.whl dist/*.tar.gz dist/*.tgz --verify-tag --notes-file - <<NOTES
          Read [the changelog]($GITHUB_SERVER_URL/$GH_REPO/blob/$GITHUB_REF_NAME/CHANGELOG.md) before you upgrade.

              helm install plimsoll oci://$REGISTRY/plimsoll --version ${GITHUB_REF_NAME#v} --namespace plimsoll-system --create-namespace
          NOTES
