"""kopf's connection to the API server: our client's credentials, and no object too deep to read."""

import aiohttp
import kopf

from plimsoll.kube.client import Client
from plimsoll.kube.nesting import cut_deep_objects

_READ_BUFFER_BYTES = 2**21  # a watch event is one line, as long as the largest object


async def kopf_session(client: Client) -> kopf.AiohttpSession:
    """A new one each time, as kopf closes it when it is refused."""
    await client.log_in()
    configuration = client.configuration
    tls = kopf.ConnectionInfo(
        server=configuration.host,
        ca_path=configuration.ssl_ca_cert,
        insecure=not configuration.verify_ssl,
        certificate_path=configuration.cert_file,
        private_key_path=configuration.key_file,
    ).as_ssl_context()
    authorization = await client.authorization()
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=tls),
        headers={"Authorization": authorization} if authorization else {},
        proxy=configuration.proxy,
        read_bufsize=_READ_BUFFER_BYTES,
        middlewares=[cut_deep_objects],
    )
    return kopf.AiohttpSession(server=configuration.host, aiohttp_session=session)
