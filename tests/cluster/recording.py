"""Every change to a test's objects, in the order in which etcd stored them."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import urllib3

from tests.cluster.harness import EVERYWHERE
from tests.placement_oracle import Rules

KINDS = ("Node", "InferenceDeployment", "Deployment", "Pod")


class Recording:
    """For the length of a `with`, which begins before the objects exist."""

    def __init__(self, cluster):
        self._cluster, self._changes, self._done = cluster, [], threading.Event()
        self._threads = ThreadPoolExecutor(len(KINDS))

    def __enter__(self):
        api, self._watches = self._cluster.api, []
        for kind in KINDS:
            version = api.request("GET", path := api.path(kind))["metadata"]["resourceVersion"]
            self._watches.append(self._threads.submit(self._watch, kind, path, version))
        return self

    def __exit__(self, *raised):
        self._done.set()
        self._threads.shutdown()

    def __len__(self):
        return len(self._changes)

    def _watch(self, kind, path, version):
        plane = self._cluster.control_plane
        headers = {"Authorization": f"Bearer {plane.token}"}
        with urllib3.PoolManager(ca_certs=plane.certificate, headers=headers, timeout=60) as http:
            while not self._done.is_set():
                query = f"watch=1&timeoutSeconds=1&allowWatchBookmarks=1&resourceVersion={version}"
                for line in http.request("GET", f"{plane.server}{path}?{query}", preload_content=False):
                    version = self._take(kind, path, json.loads(line))

    def _take(self, kind, path, change):
        """Returns the version to go on from."""
        body = change["object"]
        if change["type"] == "ERROR":
            # A change to its CRD makes the API server forget a kind's past.
            assert (kind, body["code"]) == ("InferenceDeployment", 410), f"the watch of {kind} failed: {body}"
            body = self._cluster.api.request("GET", path)
            for each in body["items"]:
                self._take(kind, path, {"type": "MODIFIED", "object": each})
        elif change["type"] != "BOOKMARK" and self._is_the_tests(body):
            self._changes.append(
                (int(body["metadata"]["resourceVersion"]), kind, body, change["type"] == "DELETED")
            )
        return body["metadata"]["resourceVersion"]

    def _is_the_tests(self, body):
        own = self._cluster.namespace
        return f"{body['metadata'].get('namespace', own)}-".startswith(f"{own}-")

    def changes(self):
        """(kind, body, gone), up to the present at least."""
        listed = (each for kind in KINDS for each in self._cluster.list(kind, EVERYWHERE))
        due = {int(each["metadata"]["resourceVersion"]) for each in listed if self._is_the_tests(each)}

        def has_caught_up():
            for watch in self._watches:
                if watch.done():
                    raise RuntimeError("a watch has ended") from watch.exception()
            return due <= {version for version, *_ in list(self._changes)}

        self._cluster.wait_for(has_caught_up, "the watches to catch up")
        return [change for _, *change in sorted(self._changes, key=lambda each: each[0])]

    def broken_rules(self):
        """At any step so far."""
        rules = Rules()
        for change in self.changes():
            rules.hear(*change)
        return rules.broken
