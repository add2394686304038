"""Reading a model's small files from the Hugging Face Hub, within a deadline.

hf_hub_download lets HF_HUB_ETAG_TIMEOUT override any timeout it is given, and retries for minutes.
So the library supplies the addresses, credentials and connection, and the requests are made here.
"""

import json
import os
import re
import time
from dataclasses import dataclass
from http.cookiejar import DefaultCookiePolicy
from typing import Any
from urllib.parse import quote

import httpx2
from huggingface_hub import constants, get_session, hf_hub_url
from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import build_hf_headers, validate_repo_id  # type: ignore[attr-defined]

from plimsoll.errors import HubUnreachableError, ModelGatedError, ModelNotFoundError, PlimsollError
from plimsoll.models.catalogue import closest_id
from plimsoll.models.limits import Reading

_OPTIONAL_FILES = ("hf_quant_config.json", "modules.json", "sentence_bert_config.json")
_USE_CONFIG_MAP = "put its config.json in a ConfigMap and name that in spec.model.configFrom"
_USE_TOKEN = (
    "give a token that may read it (HF_TOKEN where Plimsoll runs; "
    "spec.model.tokenFrom counts for sizing only in an operator run with --read-hub-tokens)"
)
_NO_COOKIES = DefaultCookiePolicy(allowed_domains=[])


def endpoint() -> str:
    """The Hub, or the mirror that HF_ENDPOINT names."""
    return os.environ.get("HF_ENDPOINT", constants.ENDPOINT).rstrip("/")


@dataclass(frozen=True)
class _Answer:
    status: int
    error_code: str
    document: Any = None


def _guess(model_id: str) -> str:
    close = closest_id(model_id)
    return f" Did you mean {close}?" if close and close != model_id else ""


def _not_found(model_id: str, cause: str) -> ModelNotFoundError:
    fault = f"model {model_id!r:.120} was not found: {cause}."
    fix = f"If it is private, {_USE_TOKEN}, or {_USE_CONFIG_MAP}"
    return ModelNotFoundError(f"{fault}{_guess(model_id)} {fix}", without_guess=f"{fault} {fix}")


class Repository:
    """One revision of one model. Everything read from it shares one deadline."""

    def __init__(
        self, model_id: str, revision: str, token: str | None, timeout_seconds: float, reading: Reading
    ) -> None:
        try:
            validate_repo_id(model_id)
        except HFValidationError:
            raise _not_found(model_id, "an id is owner/name, not a path or a URL") from None
        if not revision.strip("./") or not revision.isprintable():
            raise _not_found(model_id, f"{revision!r:.60} is not a branch, a tag or a commit")
        token = token.strip() if token else None
        if token and not re.fullmatch(r"[!-~]+", token):
            raise ModelGatedError(f"the token for {model_id} has characters that no token has: {_USE_TOKEN}")
        self._id, self._revision, self._reading = model_id, revision, reading
        self._headers = build_hf_headers(token=token or None, library_name="plimsoll")
        self._timeout_seconds = timeout_seconds
        self._deadline = time.monotonic() + timeout_seconds

    @property
    def cache_key(self) -> str:
        """Differs by token, so that what one tenant may read is never given to another."""
        return "\n".join((endpoint(), self._id, self._revision, self._headers.get("authorization", "")))

    def read(self) -> dict[str, Any]:
        """config.json and whichever optional files exist, by name, and the Hub's summary as `info`."""
        answer = self._file("config.json")
        if answer.status != httpx2.codes.OK:
            raise self._refusal(answer)
        # A mirror may serve files but no summary.
        summary = self._get(
            f"{endpoint()}/api/models/{self._id}/revision/{quote(self._revision, safe='')}?blobs=true"
        )
        info = summary.document if isinstance(summary.document, dict) else {}
        files = {"config.json": answer.document}
        listed = json.dumps(info["siblings"]) if info.get("siblings") else None
        for name in _OPTIONAL_FILES:
            if listed is None or f'"{name}"' in listed:
                files[name] = self._file(name).document
        return {**files, "info": {key: info.get(key) for key in ("pipeline_tag", "safetensors", "siblings")}}

    def _file(self, name: str) -> _Answer:
        return self._get(hf_hub_url(self._id, name, revision=self._revision, endpoint=endpoint()))

    def _get(self, url: str) -> _Answer:
        try:
            session = get_session()
            session.cookies.jar.set_policy(_NO_COOKIES)  # every tenant's requests share this session
            with session.stream("GET", url, headers=self._headers, timeout=self._seconds_left()) as response:
                status = response.status_code
                if (
                    status in (httpx2.codes.REQUEST_TIMEOUT, httpx2.codes.TOO_MANY_REQUESTS)
                    or response.is_server_error
                ):
                    raise self._unreachable(f"it answered {status}")
                document = self._document(response) if status == httpx2.codes.OK else None
                return _Answer(status, response.headers.get("X-Error-Code", ""), document)
        except httpx2.TimeoutException:
            raise self._too_slow() from None
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
            raise self._unreachable(
                "HF_HUB_OFFLINE is set" if constants.is_offline_mode() else str(error)
            ) from None

    def _document(self, response: httpx2.Response) -> Any:
        body = bytearray()
        for chunk in response.iter_bytes():
            self._reading.count(f"the Hub's answer for {self._id}", chunk)
            body += chunk
            self._seconds_left()  # a trickle never trips the read timeout
        try:
            return json.loads(body)
        except (ValueError, RecursionError):
            raise self._unreachable("its answer is not JSON; a proxy may be in the way") from None

    def _seconds_left(self) -> float:
        if (left := self._deadline - time.monotonic()) > 0:
            return left
        raise self._too_slow()

    def _too_slow(self) -> HubUnreachableError:
        return self._unreachable(f"no full answer in {self._timeout_seconds:g} s")

    def _unreachable(self, cause: str) -> HubUnreachableError:
        guess = f".{_guess(self._id)} If not," if _guess(self._id) else ":"
        return HubUnreachableError(
            f"the Hugging Face Hub could not be reached for {self._id} ({cause:.200}){guess} check the "
            f"network, HTTPS_PROXY and HF_ENDPOINT, or {_USE_CONFIG_MAP}"
        )

    def _refusal(self, answer: _Answer) -> PlimsollError:
        if answer.error_code == "GatedRepo":
            return ModelGatedError(
                f"{self._id} is gated: accept its licence on the Hub and {_USE_TOKEN}, or {_USE_CONFIG_MAP}"
            )
        if answer.error_code == "RevisionNotFound":
            return ModelNotFoundError(
                f"{self._id} has no revision {self._revision!r:.60}: correct spec.model.revision"
            )
        if answer.error_code == "EntryNotFound":
            return ModelNotFoundError(
                f"{self._id} has no config.json, as with GGUF files and adapters: "
                f"name a Transformers checkpoint, or {_USE_CONFIG_MAP}"
            )
        denied = answer.status in (httpx2.codes.UNAUTHORIZED, httpx2.codes.FORBIDDEN)
        if denied and not answer.error_code and "authorization" in self._headers:
            return ModelGatedError(
                f"the Hub refused the token for {self._id}: {_USE_TOKEN}, or {_USE_CONFIG_MAP}"
            )
        return _not_found(self._id, "the Hub does not have it")
