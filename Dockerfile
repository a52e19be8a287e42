FROM python:3.11-slim AS build
RUN pip install --no-cache-dir uv
ENV UV_PROJECT_ENVIRONMENT=/opt/queuetune UV_COMPILE_BYTECODE=1
WORKDIR /source
# Dependencies first, so that a change to the code does not install them again.
COPY pyproject.toml uv.lock ./
RUN uv sync --frozen --no-dev --extra postgres --extra optuna --extra kueue --no-install-project
COPY . .
RUN uv sync --frozen --no-dev --extra postgres --extra optuna --extra kueue --no-editable

FROM python:3.11-slim
RUN useradd --uid 10001 --home-dir /data --create-home queuetune
COPY --from=build /opt/queuetune /opt/queuetune
# Only /data and /tmp are written to, so the root file system can be read-only.
ENV PATH=/opt/queuetune/bin:$PATH \
    HOME=/data \
    QUEUETUNE_DB=sqlite:////data/queuetune.db \
    NUMBA_CACHE_DIR=/data/kernels
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["queuetune"]
CMD ["serve", "--host", "0.0.0.0"]
