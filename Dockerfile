# Any image with Python 3.11 or later as python3, its venv module, CA certificates and useradd.
ARG BASE_IMAGE=python:3.11-slim

FROM ${BASE_IMAGE} AS build
WORKDIR /src
COPY pyproject.toml README.md ./
COPY operator operator
RUN python3 -m venv /opt/plimsoll && /opt/plimsoll/bin/pip install --no-cache-dir .

FROM ${BASE_IMAGE}
RUN groupadd --gid 65532 plimsoll \
    && useradd --uid 65532 --gid 65532 --create-home --home-dir /var/cache/plimsoll plimsoll
COPY --from=build /opt/plimsoll /opt/plimsoll
ENV PATH=/opt/plimsoll/bin:$PATH \
    HF_HOME=/var/cache/plimsoll/huggingface \
    PYTHONUNBUFFERED=1
# A number, so that a kubelet can verify runAsNonRoot.
USER 65532:65532
EXPOSE 9090
ENTRYPOINT ["plimsoll"]
CMD ["run", "--bind-address=0.0.0.0"]
