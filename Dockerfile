# Any Debian-like image with Python 3.14 and its venv module.
ARG BASE_IMAGE=python:3.14-slim-trixie

FROM ${BASE_IMAGE} AS libraries
# pip's options for finding a CPU build of torch. The default build brings gigabytes of CUDA.
ARG TORCH_SOURCE="--index-url https://download.pytorch.org/whl/cpu"
ENV PATH=/opt/bikecast/bin:$PATH
WORKDIR /source

# The libraries have a layer of their own, which a change to the code leaves cached.
COPY constraints.txt pyproject.toml ./
# hadolint ignore=DL3013,SC2086
RUN python3 -m venv /opt/bikecast \
    && python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" >requirements.txt \
    && pip install --no-cache-dir --constraint constraints.txt --no-deps ${TORCH_SOURCE} torch \
    && pip install --no-cache-dir --constraint constraints.txt --requirement requirements.txt

FROM libraries AS package
COPY . .
RUN pip install --no-cache-dir --no-deps --no-warn-script-location --root /package .

FROM ${BASE_IMAGE}
RUN useradd --uid 10001 --user-group --create-home bikecast \
    && install --directory --owner bikecast --group bikecast /store
COPY --from=libraries /opt/bikecast /opt/bikecast
COPY --from=package /package/opt/bikecast /opt/bikecast
ENV PATH=/opt/bikecast/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    NUMBA_CACHE_DIR=/tmp/numba \
    BIKECAST_STORE=/store \
    BIKECAST_WRITE_KEY_FILE=/store/write.key
USER 10001:10001
WORKDIR /store
VOLUME /store
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=60s \
    CMD ["python", "-I", "-c", "from http.client import HTTPConnection as C; c = C('127.0.0.1', 8000); c.request('GET', '/health/ready'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["bikecast"]
CMD ["serve", "--host", "0.0.0.0"]
